// Tells which libraries a program needs, and which ones this machine has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trun {

struct LibraryNeeds {
  std::vector<std::string> names;  ///< The libraries of glibc itself are left out.
  std::uint32_t glibc_minor = 0;   ///< This is the N of the highest GLIBC_2.N that the file names.
};

/// A file that is no dynamic 64-bit ELF file needs nothing.
[[nodiscard]] LibraryNeeds read_library_needs(const std::string& path);

/// Looks in the folders where Linux distributions keep their libraries.
[[nodiscard]] std::optional<std::string> find_system_library(const std::string& name);

/// Returns a name like "x86_64-linux-gnu", under which Debian keeps this machine's own files.
[[nodiscard]] std::string multiarch_name();

}  // namespace trun
