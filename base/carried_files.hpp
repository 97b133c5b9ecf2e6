// The files that are built into trun's binary: the worker library, its headers and the templates.
#pragma once

#include <span>
#include <string>

namespace trun {

/// A file inside trun's binary. packaging/carry.cmake lays these out.
struct CarriedFile {
  const char* name;
  const char* start;
  const char* end;

  /// Makes the folders above `path`, and never replaces a file. Throws Error.
  void write_to(const std::string& path, unsigned mode) const;
};

/// Returns every file. Names start with runtime/ for what ranks need, with include/ for the
/// headers, and with templates/ for the rest.
[[nodiscard]] std::span<const CarriedFile> carried_files();

}  // namespace trun
