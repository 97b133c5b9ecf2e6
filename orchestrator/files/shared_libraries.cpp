#include "orchestrator/files/shared_libraries.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::uint64_t section_bytes_max = std::uint64_t{64} << 20;
constexpr std::array glibc_libraries{"ld-linux", "libc.so",    "libm.so",      "libpthread.so",
                                     "libdl.so", "libutil.so", "libresolv.so", "librt.so"};

/// Returns nothing unless all of it can be read.
template <class Item>
std::vector<Item> read_items(int file, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<Item> items(bytes > section_bytes_max ? 0 : bytes / sizeof(Item));
  const std::size_t size = items.size() * sizeof(Item);
  const ssize_t count = ::pread(file, items.data(), size, static_cast<off_t>(offset));
  return count == static_cast<ssize_t>(size) ? std::move(items) : std::vector<Item>();
}

std::uint32_t highest_glibc_in(std::string_view names) {
  constexpr std::string_view start("\0GLIBC_2.", 9);
  std::uint64_t highest = 0;
  for (std::size_t at = names.find(start); at != std::string_view::npos; at = names.find(start)) {
    names.remove_prefix(at + start.size());
    const auto minor = parse_unsigned(names.substr(0, names.find_first_not_of("0123456789")));
    highest = std::max(highest, minor.value_or(0));
  }
  return static_cast<std::uint32_t>(std::min<std::uint64_t>(highest, UINT16_MAX));
}

}  // namespace

LibraryNeeds read_library_needs(const std::string& path) {
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
  const auto header = read_items<Elf64_Ehdr>(file.get(), 0, sizeof(Elf64_Ehdr));
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0 ||
      header[0].e_ident[EI_CLASS] != ELFCLASS64) {
    return {};
  }
  const auto sections =
      read_items<Elf64_Shdr>(file.get(), header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));
  const auto dynamic = std::ranges::find(sections, Elf64_Word{SHT_DYNAMIC}, &Elf64_Shdr::sh_type);
  if (dynamic == sections.end() || dynamic->sh_link >= sections.size()) return {};
  const Elf64_Shdr& table = sections[dynamic->sh_link];
  std::vector<char> names = read_items<char>(file.get(), table.sh_offset, table.sh_size);
  names.push_back('\0');

  LibraryNeeds needs{.names = {}, .glibc_minor = highest_glibc_in({names.data(), names.size()})};
  for (const Elf64_Dyn& item :
       read_items<Elf64_Dyn>(file.get(), dynamic->sh_offset, dynamic->sh_size)) {
    if (item.d_tag != DT_NEEDED || item.d_un.d_val >= names.size()) continue;
    std::string name = &names[item.d_un.d_val];
    const auto starts = [&](const char* start) { return name.starts_with(start); };
    if (std::ranges::none_of(glibc_libraries, starts)) needs.names.push_back(std::move(name));
  }
  return needs;
}

std::optional<std::string> find_system_library(const std::string& name) {
  for (const std::string& folder : {"lib/" + multiarch_name(), std::string("lib64"), {"lib"}}) {
    for (const char* prefix : {"/usr", "", "/usr/local"}) {
      std::string path = formatted("{}/{}/{}", prefix, folder, name);
      if (is_regular_file(path)) return path;
    }
  }
  return std::nullopt;
}

std::string multiarch_name() {
  utsname system{};
  ::uname(&system);
  return std::string(system.machine) + "-linux-gnu";
}

}  // namespace trun
