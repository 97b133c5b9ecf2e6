// Reads a file from its start to its end, and unpacks gzip and zstd on the way.
#pragma once

#include <memory>

#include "worker/loader/data_file.hpp"

namespace trun::loader {

enum class Compression : std::uint8_t { none, gzip, zstd };

/// `head` is the first bytes of a file.
[[nodiscard]] Compression compression_of(std::string_view head);

class Decoder;

/// A window that moves forwards over a file's unpacked bytes, which its offsets count. Its calls
/// throw Error for a file that is truncated or damaged.
class ByteStream {
 public:
  /// `file` must outlive this. The window holds the file's first bytes at once.
  explicit ByteStream(const DataFile& file);
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  ~ByteStream();

  [[nodiscard]] const DataFile& file() const { return file_; }
  /// The bytes last until the next call of `extend`.
  [[nodiscard]] std::string_view held() const { return held_; }
  [[nodiscard]] std::uint64_t offset() const { return offset_; }
  /// Tells whether the held bytes are the file's last.
  [[nodiscard]] bool has_all() const { return has_all_; }
  /// Returns about how much memory an open stream takes. It depends only on the file.
  [[nodiscard]] std::uint64_t memory_bytes() const;

  void consume(std::size_t bytes) {
    held_.remove_prefix(bytes);
    offset_ += bytes;
  }
  /// Holds more, up to a little over a record's limit. Returns false if that much is held already.
  [[nodiscard]] bool extend();

 private:
  const DataFile& file_;
  std::unique_ptr<Decoder> decoder_;
  Buffer buffer_;
  std::string_view held_;
  std::uint64_t offset_ = 0;
  bool has_all_ = false;
};

}  // namespace trun::loader
