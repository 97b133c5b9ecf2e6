#include "worker/pool/shared_copy.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "base/secret.hpp"
#include "base/text.hpp"

namespace trun::pool {

SharedCopy::~SharedCopy() {
  if (!mapped_.empty()) ::munmap(mapped_.data(), mapped_.size());
}

void SharedCopy::keep(std::string value) { own_ = std::move(value); }

SharedPlace SharedCopy::publish(std::string value) {
  const std::string name = "trun-shared-" + random_hex(8);
  Descriptor file(::memfd_create(name.c_str(), MFD_CLOEXEC));
  // A write past `ulimit -f` would kill the process, even for a file in memory.
  rlimit file_size{};
  ::getrlimit(RLIMIT_FSIZE, &file_size);
  if (!file || value.size() > file_size.rlim_cur || !write_all(file.get(), value) || !map(file)) {
    keep(std::move(value));
    return {};
  }
  published_ = std::move(file);
  return {formatted("/proc/{}/fd/{}", ::getpid(), published_.get()), name};
}

bool SharedCopy::open(const SharedPlace& place) {
  // The number of the process, or of its descriptor, may stand for something else by now.
  const auto leads_there = [&](const std::string& link) {
    std::error_code error;
    return std::filesystem::read_symlink(link, error).native().starts_with("/memfd:" + place.name);
  };
  if (!leads_there(place.path)) return false;
  const Descriptor file = open_file(place.path, O_RDONLY | O_NONBLOCK);
  return file && leads_there(formatted("/proc/self/fd/{}", file.get())) && map(file);
}

bool SharedCopy::map(const Descriptor& file) {
  const auto size = static_cast<std::size_t>(::lseek(file.get(), 0, SEEK_END));
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return false;
  mapped_ = {static_cast<char*>(start), size};
  return true;
}

}  // namespace trun::pool
