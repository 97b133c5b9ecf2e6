#pragma once

#include <functional>

#include "transport/descriptor.hpp"
#include "worker/loader/buffer.hpp"

namespace trun::loader {

/// How this rank gets at the files.
struct Place {
  std::string folder;  ///< The working folder when the loader was made, with a final slash.
  std::string root;    ///< What the patterns have before a file's name.
  std::string host;
  std::function<void()> before_read{};  ///< May throw, to end a long scan.

  [[nodiscard]] std::string path_of(const std::string& name) const;
  /// "'data/a.csv' on b".
  [[nodiscard]] std::string describe(const std::string& name) const;
};

/// An open file of the data set. Every failure is a Fault that names it, its host and an offset.
class DataFile {
 public:
  /// `place` must outlive this.
  DataFile(const Place& place, std::string name);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::string path() const { return place_.path_of(name_); }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  void require_size(std::uint64_t size) const;

  /// Both stop at the end of the file.
  void append_to(Buffer& buffer, std::uint64_t offset, std::uint64_t bytes) const;
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t bytes) const;
  /// Of a little from its start, its middle and its end.
  [[nodiscard]] std::uint64_t sample_digest() const;

  [[noreturn]] void fail(std::uint64_t offset, std::string_view problem) const;
  [[noreturn]] void fail_as_too_large(std::uint64_t offset, std::string_view hint) const;
  [[noreturn]] void fail_as_changed(std::uint64_t offset) const;

 private:
  [[nodiscard]] std::uint64_t available(std::uint64_t offset, std::uint64_t bytes) const;
  void read_into(char* target, std::uint64_t offset, std::uint64_t bytes) const;

  const Place& place_;
  std::string name_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

}  // namespace trun::loader
