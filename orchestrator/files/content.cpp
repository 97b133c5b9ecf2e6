#include "orchestrator/files/content.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "transport/protocol/wire.hpp"

namespace trun {
namespace {

constexpr std::size_t digest_digits = 64;

/// Returns how many bytes from `offset` on the file system knows to be a hole, in whole chunks.
std::uint64_t hole_at(int file, std::uint64_t offset, std::uint64_t size) {
  if (size - offset < chunk_bytes) return 0;
  // The end is asked for first, because the file may be growing.
  const off_t end = ::lseek(file, 0, SEEK_END);
  off_t data = ::lseek(file, static_cast<off_t>(offset), SEEK_DATA);
  if (data < 0 && errno == ENXIO) data = end;
  if (data <= static_cast<off_t>(offset)) return 0;
  return (std::min(static_cast<std::uint64_t>(data), size) - offset) / chunk_bytes * chunk_bytes;
}

bool is_all_zeros(std::string_view bytes) {
  return bytes.front() == 0 && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0;
}

}  // namespace

std::optional<Chunk> read_chunk(int file, std::uint64_t offset, std::uint64_t size,
                                std::string& buffer) {
  if (const std::uint64_t hole = hole_at(file, offset, size); hole > 0) return Chunk{hole};
  buffer.resize(std::min(chunk_bytes, size - offset));
  for (std::size_t filled = 0; filled < buffer.size();) {
    const ssize_t count =
        ::pread(file, &buffer[filled], buffer.size() - filled, static_cast<off_t>(offset + filled));
    if (count == 0) errno = ENODATA;
    if (count <= 0) return std::nullopt;
    filled += static_cast<std::size_t>(count);
  }
  if (buffer.size() == chunk_bytes && is_all_zeros(buffer)) return Chunk{chunk_bytes};
  return Chunk{buffer.size(), buffer};
}

bool append_chunk(int file, std::uint64_t offset, const Chunk& chunk) {
  if (chunk.data.empty()) return ::ftruncate(file, static_cast<off_t>(offset + chunk.length)) == 0;
  return ::lseek(file, static_cast<off_t>(offset), SEEK_SET) >= 0 && write_all(file, chunk.data);
}

void start_writeback(int file, std::uint64_t offset, const Chunk& chunk) {
  if (chunk.data.size() < chunk_bytes) return;
  ::sync_file_range(file, static_cast<off_t>(offset), chunk_bytes, SYNC_FILE_RANGE_WRITE);
}

void ContentHash::add(const Chunk& chunk) {
  const std::uint64_t start = size_;
  size_ += chunk.length;
  if (!chunk.data.empty()) {
    data_.add(chunk.data);
    data_bytes_ += chunk.length;
  } else if (holes_ == Holes::hashed) {
    const std::string zeros(chunk_bytes, '\0');
    for (std::uint64_t at = start; at < size_; at += chunk_bytes) data_.add(zeros);
  } else if (!hole_bounds_.empty() && hole_bounds_.back() == start) {
    hole_bounds_.back() = size_;
  } else {
    hole_bounds_.insert(hole_bounds_.end(), {start, size_});
  }
}

bool ContentHash::add_file(int file, std::uint64_t size, const CountBytes& count) {
  std::string buffer;
  while (size_ < size) {
    const std::optional<Chunk> chunk = read_chunk(file, size_, size, buffer);
    if (!chunk) return false;
    add(*chunk);
    if (count) count(chunk->length);
  }
  return true;
}

std::string ContentHash::finish() {
  const std::string digest = data_.finish();
  return hole_bounds_.empty() ? digest : digest_of(digest + encode(hole_bounds_)) + "z";
}

bool is_digest(std::string_view text) {
  if (text.ends_with('z')) text.remove_suffix(1);
  return text.size() == digest_digits && std::ranges::all_of(text, [](char digit) {
           return (digit >= '0' && digit <= '9') || (digit >= 'a' && digit <= 'f');
         });
}

bool has_content(const std::string& path, std::uint64_t size, const std::string& digest) {
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
  ContentHash hash(ContentHash::holes_in(digest));
  return file && hash.add_file(file.get(), size) && hash.finish() == digest;
}

bool copy_content(int from, int to, std::uint64_t size) {
  if (size >= chunk_bytes && ::ioctl(to, FICLONE, from) == 0) {
    return ::ftruncate(to, static_cast<off_t>(size)) == 0;
  }
  std::string buffer;
  for (std::uint64_t offset = 0; offset < size;) {
    const std::optional<Chunk> chunk = read_chunk(from, offset, size, buffer);
    if (!chunk || !append_chunk(to, offset, *chunk)) return false;
    offset += chunk->length;
  }
  return true;
}

bool copy_and_hash(int from, int to, FileEntry& entry) {
  ContentHash hash(ContentHash::Holes::skipped);
  for (std::string buffer; hash.size() < entry.size;) {
    const std::optional<Chunk> chunk = read_chunk(from, hash.size(), entry.size, buffer);
    if (!chunk || !append_chunk(to, hash.size(), *chunk)) return false;
    start_writeback(to, hash.size(), *chunk);
    hash.add(*chunk);
  }
  entry.data_bytes = hash.data_bytes();
  entry.digest = hash.finish();
  return true;
}

}  // namespace trun
