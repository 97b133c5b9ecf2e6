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

/// Under runtime/ is what ranks need, under include/ the headers, and under templates/ the rest.
[[nodiscard]] std::span<const CarriedFile> carried_files();

}  // namespace trun
