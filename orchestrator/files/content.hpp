// Reads and hashes the content of files in chunks, without touching their holes.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/descriptor.hpp"
#include "base/digest.hpp"
#include "transport/protocol/agent/files.hpp"

namespace trun {

/// A file is cut at multiples of this. A whole chunk of zeros counts as a hole.
inline constexpr std::uint64_t chunk_bytes = std::uint64_t{1} << 20;

/// Takes the number of bytes that were dealt with since its last call.
using CountBytes = std::function<void(std::uint64_t)>;

/// One chunk of data, or any number of chunks of zeros.
struct Chunk {
  std::uint64_t length = 0;
  std::string_view data{};  ///< This is empty for zeros.
};

/// Returns the chunk at `offset` of a file's first `size` bytes, which it keeps in `buffer`.
/// Returns nothing if the file cannot be read, or ends before the chunk does.
[[nodiscard]] std::optional<Chunk> read_chunk(int file, std::uint64_t offset, std::uint64_t size,
                                              std::string& buffer);

/// Writes a chunk at `offset`, which must be the file's end. Returns false with errno set.
bool append_chunk(int file, std::uint64_t offset, const Chunk& chunk);

/// Sends a whole chunk on its way to the disk, so that a later fsync has little to wait for.
void start_writeback(int file, std::uint64_t offset, const Chunk& chunk);

/// A digest is SHA-256 in hexadecimal. If holes are skipped and the file has some, it is instead
/// the SHA-256 of the data's digest and the holes' places, followed by a "z". So a digest tells
/// how to check it.
class ContentHash {
 public:
  enum class Holes : std::uint8_t { skipped, hashed };

  [[nodiscard]] static Holes holes_in(std::string_view digest) {
    return digest.ends_with('z') ? Holes::skipped : Holes::hashed;
  }

  explicit ContentHash(Holes holes) : holes_(holes) {}

  void add(const Chunk& chunk);
  /// Adds a file's bytes, from as many as were added so far up to `size`. Returns false if they
  /// cannot be read.
  bool add_file(int file, std::uint64_t size, const CountBytes& count = {});
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::uint64_t data_bytes() const { return data_bytes_; }
  [[nodiscard]] std::string finish();

 private:
  Holes holes_;
  Sha256 data_;
  std::uint64_t size_ = 0;
  std::uint64_t data_bytes_ = 0;
  std::vector<std::uint64_t> hole_bounds_;  ///< Each hole has its start here, and then its end.
};

/// Tells whether the text has the form of a digest, and so is safe as a file's name.
[[nodiscard]] bool is_digest(std::string_view text);

/// Tells whether the file's first `size` bytes have this digest.
[[nodiscard]] bool has_content(const std::string& path, std::uint64_t size,
                               const std::string& digest);

/// Copies the first `size` bytes into an empty file, as a reflink where the file system has them.
/// Returns false with errno set.
bool copy_content(int from, int to, std::uint64_t size);

/// Copies the entry's size from one file into an empty one, and gives the entry the digest of what
/// was copied. Returns false with errno set, which is ENODATA if the file is shorter.
bool copy_and_hash(int from, int to, FileEntry& entry);

}  // namespace trun
