#include "transport/connect/own_binary.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <span>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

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

/// Returns the build id among the ELF notes of one segment, or "" if it is not there.
std::string build_id_in(std::string_view notes) {
  const auto padded = [](std::size_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note{};
    std::memcpy(&note, notes.data(), sizeof note);
    notes.remove_prefix(sizeof note + padded(note.n_namesz));
    if (note.n_type == NT_GNU_BUILD_ID) return to_hex(notes.substr(0, note.n_descsz));
    notes.remove_prefix(padded(note.n_descsz));
  }
  return "";
}

std::string find_build_id() {
  dl_phdr_info program{};
  const auto keep_first = [](dl_phdr_info* object, std::size_t /*size*/, void* result) {
    *static_cast<dl_phdr_info*>(result) = *object;
    return 1;  // This ends the search, because the program comes before its libraries.
  };
  ::dl_iterate_phdr(keep_first, &program);
  for (const auto& segment : std::span(program.dlpi_phdr, program.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(program.dlpi_addr + segment.p_vaddr);
    std::string id = build_id_in({notes, segment.p_memsz});
    if (!id.empty()) return id;
  }
  throw Error(ErrorCode::system, "this binary has no build id; link it with --build-id=sha1");
}

}  // namespace

std::string own_binary_path() { return formatted("/proc/{}/exe", ::getpid()); }

std::string_view own_binary_bytes() {
  static const std::string_view bytes = map_own_binary();
  return bytes;
}

const std::string& own_build_id() {
  constexpr std::size_t digits = 20;
  static const std::string id = find_build_id().substr(0, digits);
  return id;
}

}  // namespace trun
