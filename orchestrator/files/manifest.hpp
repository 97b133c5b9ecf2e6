// The stored form of a manifest, and the rules for its paths.
#pragma once

#include <sys/stat.h>

#include "transport/protocol/agent/files.hpp"

namespace trun {

/// A tree takes about 0.5 KB of memory for each entry, on the launch machine and on each host.
inline constexpr std::size_t manifest_entries_max = 4'000'000;
inline constexpr std::size_t manifest_bytes_max = std::size_t{2} << 30;
inline constexpr std::int64_t nanoseconds_per_second = 1'000'000'000;

[[nodiscard]] std::string encode_manifest(const Manifest& manifest);
/// Throws ProtocolError for damage, for a later version, and for what check_manifest refuses.
[[nodiscard]] Manifest decode_manifest(std::string_view bytes);
/// Throws ProtocolError for a path that could leave its tree, or a digest that is none.
void check_manifest(const Manifest& manifest);
/// Throws ProtocolError for a path that could lead out of its folder.
void check_stays_inside(const std::string& path);

[[nodiscard]] inline std::int64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * nanoseconds_per_second + time.tv_nsec;
}

[[nodiscard]] inline timespec timespec_of(std::int64_t nanoseconds) {
  if (nanoseconds < 0) return {};
  return {nanoseconds / nanoseconds_per_second, nanoseconds % nanoseconds_per_second};
}

/// Returns an entry with all that stat tells, and so without a digest.
[[nodiscard]] FileEntry entry_of(std::string path, const struct stat& status);

}  // namespace trun
