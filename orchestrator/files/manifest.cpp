#include "orchestrator/files/manifest.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/files/content.hpp"

namespace trun {
namespace {

constexpr std::uint32_t manifest_version = 1;

}  // namespace

std::string encode_manifest(const Manifest& manifest) {
  WireWriter writer;
  writer.put(manifest_version);
  writer.put(manifest);
  return writer.take();
}

Manifest decode_manifest(std::string_view bytes) {
  WireReader reader(bytes);
  if (reader.read<std::uint32_t>() != manifest_version) {
    throw ProtocolError("a manifest of a later version");
  }
  auto manifest = reader.read<Manifest>();
  check_manifest(manifest);
  return manifest;
}

void check_manifest(const Manifest& manifest) {
  for (const FileEntry& entry : manifest) {
    check_stays_inside(entry.path);
    const bool is_sound =
        S_ISREG(entry.mode) ? is_digest(entry.digest) : S_ISDIR(entry.mode) || S_ISLNK(entry.mode);
    if (!is_sound) throw ProtocolError(formatted("a damaged entry for {}", quote(entry.path)));
  }
}

void check_stays_inside(const std::string& path) {
  const auto is_unfit = [](auto part) { return part.empty() || part == "." || part == ".."; };
  if (path.find('\0') != std::string::npos || std::ranges::any_of(split(path, '/'), is_unfit)) {
    throw ProtocolError(formatted("the path {} leaves its folder", quote(path)));
  }
}

FileEntry entry_of(std::string path, const struct stat& status) {
  FileEntry entry{.path = std::move(path), .mode = status.st_mode & (S_IFMT | 0777)};
  if (!S_ISREG(status.st_mode)) return entry;
  entry.size = entry.data_bytes = static_cast<std::uint64_t>(status.st_size);
  entry.modified = nanoseconds_of(status.st_mtim);
  return entry;
}

}  // namespace trun
