#include "transport/own_binary.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "transport/descriptor.hpp"
#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

std::string_view map_own_binary() {
  const Descriptor file = open_file(own_binary_path(), O_RDONLY);
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) throw_errno("cannot read trun's own binary");
  const auto size = static_cast<std::size_t>(status.st_size);
  const void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (bytes == MAP_FAILED) throw_errno("cannot map trun's own binary");
  return {static_cast<const char*>(bytes), size};
}

template <class T>
T read_at(std::string_view bytes, std::size_t offset) {
  T value{};
  TRUN_ASSERT(offset + sizeof value <= bytes.size());
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

std::string find_build_id(std::string_view file) {
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  const auto header = read_at<ElfW(Ehdr)>(file, 0);
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = read_at<ElfW(Phdr)>(file, header.e_phoff + index * header.e_phentsize);
    if (segment.p_type != PT_NOTE) continue;
    for (std::size_t at = segment.p_offset; at < segment.p_offset + segment.p_filesz;) {
      const auto note = read_at<ElfW(Nhdr)>(file, at);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID) return to_hex(file.substr(at, note.n_descsz));
      at += padded(note.n_descsz);
    }
  }
  throw Error(exit_status::host, "this binary has no build id; link it with --build-id=sha1");
}

}  // namespace

std::string own_binary_path() { return formatted("/proc/{}/exe", ::getpid()); }

std::string_view own_binary_bytes() {
  static const std::string_view bytes = map_own_binary();
  return bytes;
}

const std::string& own_build_id() {
  constexpr std::size_t digits = 20;
  static const std::string id = find_build_id(own_binary_bytes()).substr(0, digits);
  return id;
}

}  // namespace trun
