#include "orchestrator/agent/ranks/open_mpi.hpp"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t table_entries_max = 4096;
// A wrapper such as env, numactl or a profiler names the program among its first arguments.
constexpr std::size_t arguments_max = 16;
constexpr std::size_t parameters_bytes_max = std::size_t{1} << 20;

template <class Entry>
std::vector<Entry> read_table(const Descriptor& file, std::uint64_t offset, std::size_t count) {
  std::vector<Entry> table(std::min(count, table_entries_max));
  const ssize_t bytes =
      ::pread(file.get(), table.data(), table.size() * sizeof(Entry), static_cast<off_t>(offset));
  table.resize(static_cast<std::size_t>(std::max<ssize_t>(bytes, 0)) / sizeof(Entry));
  return table;
}

std::vector<std::string> libraries_of(const std::string& path) {
  const Descriptor file = is_regular_file(path) ? open_file(path, O_RDONLY) : Descriptor();
  const auto header = read_table<Elf64_Ehdr>(file, 0, 1);
  if (header.empty() || std::memcmp(header[0].e_ident, ELFMAG, SELFMAG) != 0) return {};
  const auto segments = read_table<Elf64_Phdr>(file, header[0].e_phoff, header[0].e_phnum);
  const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
  if (dynamic == segments.end()) return {};
  const auto entries =
      read_table<Elf64_Dyn>(file, dynamic->p_offset, dynamic->p_filesz / sizeof(Elf64_Dyn));
  const auto strings = std::ranges::find(entries, Elf64_Sxword{DT_STRTAB}, &Elf64_Dyn::d_tag);
  std::vector<std::string> names;
  for (const Elf64_Phdr& segment : segments) {
    const std::uint64_t within =
        strings == entries.end() ? UINT64_MAX : strings->d_un.d_ptr - segment.p_vaddr;
    if (segment.p_type != PT_LOAD || within >= segment.p_filesz) continue;
    for (const Elf64_Dyn& entry : entries) {
      if (entry.d_tag != DT_NEEDED) continue;
      const auto text = read_table<char>(file, segment.p_offset + within + entry.d_un.d_val, 64);
      names.emplace_back(text.begin(), std::ranges::find(text, '\0'));
    }
  }
  return names;
}

}  // namespace

std::optional<std::string> find_open_mpi_program(const Command& command) {
  std::vector<std::string_view> words{command.program};
  for (const std::string& argument : std::span(command.arguments).subspan(1)) {
    for (const std::string_view word : split_words(argument)) words.push_back(word);
  }
  for (const std::string_view word :
       std::span(words).first(std::min(words.size(), arguments_max))) {
    const std::string path =
        word.starts_with('/') ? std::string(word) : formatted("{}/{}", command.folder, word);
    for (const std::string& library : libraries_of(path)) {
      // MPICH's is libmpi.so.12, or has a name of its own.
      if (library == "libmpi.so.40" || library == "libmpi.so.20" || library.starts_with("libopen-"))
        return std::string(word);
    }
  }
  return std::nullopt;
}

bool has_open_mpi_interfaces(const Environment& environment) {
  if (environment.contains("OMPI_MCA_btl_tcp_if_exclude")) return true;
  std::vector<std::string> paths{home_folder() + "/.openmpi/mca-params.conf",
                                 "/etc/openmpi/openmpi-mca-params.conf",
                                 "/usr/local/etc/openmpi-mca-params.conf"};
  for (const char* prefix : {"OPAL_PREFIX", "CONDA_PREFIX", "MPI_HOME"}) {
    if (environment.contains(prefix))
      paths.push_back(environment.at(prefix) + "/etc/openmpi-mca-params.conf");
  }
  return std::ranges::any_of(paths, [](const std::string& path) {
    if (!is_regular_file(path)) return false;
    const std::string text = read_file(path, parameters_bytes_max).value_or("");
    return std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
      return trim(line).starts_with("btl_tcp_if_");
    });
  });
}

}  // namespace trun
