#include "orchestrator/files/digest_cache.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "orchestrator/files/content.hpp"

namespace trun {
namespace {

// A file could change again within its file system's clock tick, and keep its stamp.
constexpr double cache_settling_seconds = 2;

/// The cache is an array of these, sorted by their keys.
struct KnownFile {
  std::array<std::int64_t, 5> key{};
  std::uint64_t data_bytes = 0;
  std::uint32_t finding = 0;
  std::array<char, 68> digest{};
};

std::vector<KnownFile> read_known_files(const std::string& path) {
  const std::string bytes = read_file(path, manifest_entries_max * sizeof(KnownFile)).value_or("");
  std::vector<KnownFile> known(bytes.size() / sizeof(KnownFile));
  if (!known.empty()) std::memcpy(known.data(), bytes.data(), known.size() * sizeof(KnownFile));
  for (KnownFile& file : known) file.digest.back() = '\0';
  return known;
}

KnownFile key_of(const FileEntry& file, const Listing::Stamp& stamp) {
  return {.key = {static_cast<std::int64_t>(std::hash<std::string>()(file.path)),
                  static_cast<std::int64_t>(file.size), file.modified, stamp[0], stamp[1]}};
}

bool hash_file(FileEntry& file, const std::string& source, const CountBytes& count) {
  const Descriptor opened = open_file(source, O_RDONLY | O_NONBLOCK);
  ContentHash hash(ContentHash::Holes::skipped);
  if (!opened || !hash.add_file(opened.get(), file.size, count)) return false;
  file.data_bytes = hash.data_bytes();
  file.digest = hash.finish();
  return true;
}

}  // namespace

std::string digest_cache_path(std::string_view name) {
  return formatted("{}/digests/{}", cache_folder(), name);
}

std::vector<std::uint32_t> add_digests(Listing& listing, const DigestOptions& options) {
  const std::string cache_path = digest_cache_path(options.cache_name + ".v1");
  const std::vector<KnownFile> known = read_known_files(cache_path);
  std::vector<std::uint32_t> findings(listing.entries.size());
  std::vector<KnownFile> kept;
  std::vector<std::size_t> unknown;
  StageProgress progress;
  for (std::size_t at = 0; at < listing.entries.size(); ++at) {
    FileEntry& file = listing.entries[at];
    if (!S_ISREG(file.mode)) continue;
    const KnownFile sought = key_of(file, listing.stamps[at]);
    const auto found = std::ranges::lower_bound(known, sought.key, {}, &KnownFile::key);
    if (found == known.end() || found->key != sought.key || !is_digest(found->digest.data())) {
      unknown.push_back(at);
      progress.total_bytes += file.size;
      continue;
    }
    file.digest = found->digest.data();
    file.data_bytes = found->data_bytes;
    findings[at] = found->finding;
    kept.push_back(*found);
  }
  if (unknown.empty()) return findings;

  const CountBytes count = [&](std::uint64_t bytes) {
    progress.done_bytes += bytes;
    if (options.show_progress) options.show_progress(progress);
  };
  for (const std::size_t at : unknown) {
    FileEntry& file = listing.entries[at];
    const std::string source = source_of(listing.sources, file.path);
    const double age =
        wall_time() - static_cast<double>(listing.stamps[at][1]) / nanoseconds_per_second;
    if (!hash_file(file, source, count)) {
      const std::string reason = errno == ENODATA ? "it is being written" : errno_text(errno);
      listing.unreadable.push_back(formatted("{}: {}", quote(source), reason));
      continue;
    }
    if (options.examine) findings[at] = options.examine(file, source);
    if (age < cache_settling_seconds) continue;
    KnownFile& learned = kept.emplace_back(key_of(file, listing.stamps[at]));
    learned.data_bytes = file.data_bytes;
    learned.finding = findings[at];
    std::ranges::copy(file.digest, learned.digest.begin());
  }
  std::ranges::sort(kept, {}, &KnownFile::key);
  // If this fails, the next time is only slower.
  replace_file(cache_path,
               {reinterpret_cast<const char*>(kept.data()), kept.size() * sizeof(KnownFile)});
  return findings;
}

}  // namespace trun
