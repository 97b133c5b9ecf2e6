// Gives a listing its digests, and remembers them, so that an untouched file is read only once.
#pragma once

#include "orchestrator/files/listing.hpp"

namespace trun {

/// Returns the path of a file in the user's cache, which may be lost at any time.
[[nodiscard]] std::string digest_cache_path(std::string_view name);

using ShowProgress = std::function<void(const StageProgress&)>;

struct DigestOptions {
  std::string cache_name;
  /// Returns a number that depends only on the cache's name and on the file's path and content.
  std::function<std::uint32_t(const FileEntry& file, const std::string& source)> examine{};
  ShowProgress show_progress{};
};

/// Returns what `examine` says of each entry. A file that cannot be read is left without a digest,
/// and is added to the listing's unreadable ones.
std::vector<std::uint32_t> add_digests(Listing& listing, const DigestOptions& options);

}  // namespace trun
