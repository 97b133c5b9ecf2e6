#include "worker/loader/data_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/hash.hpp"
#include "worker/loader/limits.hpp"

namespace trun::loader {
namespace {

// Every host reads three of these from every file that it has.
constexpr std::uint64_t sample_bytes = 1024;

}  // namespace

std::string DataLocation::path_of(const std::string& name) const {
  const std::string path = root + name;
  return path.starts_with('/') ? path : folder + path;
}

std::string DataLocation::describe(const std::string& name) const {
  return formatted("'{}' on {}", printable(root + name, PATH_MAX), host);
}

DataFile::DataFile(const DataLocation& location, std::string name)
    : location_(location),
      name_(std::move(name)),
      descriptor_(open_file(path(), O_RDONLY | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_ || ::fstat(descriptor_.get(), &status) != 0) {
    fail(0, "it cannot be opened: " + errno_text(errno));
  }
  if (!S_ISREG(status.st_mode)) {
    fail(0, "it is a pipe or a device, which cannot be read at random; save the data to a file");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
}

void DataFile::require_size(std::uint64_t size) const {
  if (size == size_) return;
  fail(std::min(size, size_),
       formatted("it has {}, but had {} when the loader was made; make a new loader once the "
                 "file is complete",
                 count_of(size_, "byte"), size));
}

std::uint64_t DataFile::available(std::uint64_t offset, std::uint64_t bytes) const {
  return std::min(bytes, size_ - std::min(offset, size_));
}

void DataFile::append_to(Buffer& buffer, std::uint64_t offset, std::uint64_t bytes) const {
  bytes = available(offset, bytes);
  read_into(buffer.extend(bytes), offset, bytes);
}

std::string DataFile::read(std::uint64_t offset, std::uint64_t bytes) const {
  std::string text(available(offset, bytes), '\0');
  read_into(text.data(), offset, text.size());
  return text;
}

void DataFile::read_into(char* target, std::uint64_t offset, std::uint64_t bytes) const {
  if (location_.before_read) location_.before_read();
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t count =
        ::pread(descriptor_.get(), target + done, bytes - done, static_cast<off_t>(offset + done));
    if (count == 0) fail_as_changed(offset + done);
    if (count < 0 && errno != EINTR) fail(offset + done, "it cannot be read: " + errno_text(errno));
    if (count > 0) done += static_cast<std::uint64_t>(count);
  }
}

std::uint64_t DataFile::sample_digest() const {
  if (size_ <= 3 * sample_bytes) return digest_of(read(0, size_));
  return digest_of(read(0, sample_bytes) + read((size_ - sample_bytes) / 2, sample_bytes) +
                   read(size_ - sample_bytes, sample_bytes));
}

void DataFile::fail(std::uint64_t offset, std::string_view problem) const {
  worker::refuse(formatted("{}, offset {}: {}", location_.describe(name_), offset, problem));
}

void DataFile::fail_as_too_large(std::uint64_t offset, std::string_view hint) const {
  fail(offset, formatted("a record is larger than the limit of {}; {}",
                         format_bytes(record_bytes_max), hint));
}

void DataFile::fail_as_changed(std::uint64_t offset) const {
  fail(offset, "it has changed since the loader was made; make a new loader once it is complete");
}

}  // namespace trun::loader
