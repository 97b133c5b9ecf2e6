// Opens and reads the files of a data set.
#pragma once

#include <functional>

#include "base/descriptor.hpp"
#include "worker/loader/buffer.hpp"

namespace trun::loader {

/// How this rank gets at the files.
struct DataLocation {
  std::string folder;  ///< This is the working folder when the loader was made, with a final slash.
  std::string root;    ///< The patterns have this before a file's name.
  std::string host;
  std::function<void()> before_read{};  ///< This may throw, to end a long scan.

  [[nodiscard]] std::string path_of(const std::string& name) const;
  /// Returns a text like "'data/a.csv' on b".
  [[nodiscard]] std::string describe(const std::string& name) const;
};

/// An open file of the data set. Every failure is an Error that names it, its host and an offset.
class DataFile {
 public:
  /// `location` must outlive this.
  DataFile(const DataLocation& location, std::string name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string path() const { return location_.path_of(name_); }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  void require_size(std::uint64_t size) const;

  /// Both stop at the end of the file.
  void append_to(Buffer& buffer, std::uint64_t offset, std::uint64_t bytes) const;
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t bytes) const;
  /// The file must have these bytes.
  void read_into(char* target, std::uint64_t offset, std::uint64_t bytes) const;
  /// Returns a digest of a few bytes from the file's start, middle and end.
  [[nodiscard]] std::uint64_t sample_digest() const;

  [[noreturn]] void fail(std::uint64_t offset, std::string_view problem) const;
  [[noreturn]] void fail_as_too_large(std::uint64_t offset, std::string_view hint) const;
  [[noreturn]] void fail_as_changed(std::uint64_t offset) const;

 private:
  [[nodiscard]] std::uint64_t available(std::uint64_t offset, std::uint64_t bytes) const;

  const DataLocation& location_;
  std::string name_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

}  // namespace trun::loader
