#include "worker/loader/listing.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/data_error.hpp"
#include "worker/loader/hash.hpp"

namespace trun::loader {
namespace {

/// One rank's part of what its site has.
struct Listing {
  ErrorField error{};
  std::vector<FileEntry> files{};
  std::map<std::string, bool> patterns{};  ///< The value tells whether the pattern has a match.
  TRUN_FIELDS(error, files, patterns)
};

struct ListingResult {
  ErrorField error{};
  Catalog catalog{};
  TRUN_FIELDS(error, catalog)
};

/// Returns the ranks that share each site.
std::map<std::uint64_t, std::vector<Rank>> ranks_by_site(const std::vector<Site>& sites) {
  std::map<std::uint64_t, std::vector<Rank>> ranks;
  for (Rank rank{}; rank < sites.size(); ++rank) ranks[sites[rank].digest].push_back(rank);
  return ranks;
}

Listing list_own(Rank rank, std::span<const Rank> site_ranks, const Patterns& patterns,
                 const DataLocation& location) {
  Listing listing;
  listing.error.set(catch_data_error(rank, [&] {
    std::set<std::string> names;
    for (const Patterns::Entry& entry : patterns.entries()) {
      const std::vector<std::string> paths = find_matches(entry);
      if (rank == site_ranks.front()) {
        const std::string shown =
            location.root.empty() ? entry.given : entry.pattern.substr(location.root.size());
        listing.patterns[shown] |= !paths.empty();
      }
      for (const std::string& path : paths) names.insert(path.substr(location.root.size()));
      if (names.size() > files_max) {
        worker::refuse(
            formatted("the patterns match more than the limit of {} files; join them "
                      "into larger ones",
                      files_max));
      }
    }
    for (const std::string& name : names) {
      if (site_ranks[digest_of(name) % site_ranks.size()] != rank) continue;
      const DataFile file(location, name);
      listing.files.push_back({name, file.size(), file.sample_digest()});
    }
  }));
  return listing;
}

/// Combines all listings, on rank 0.
class ListingMerger {
 public:
  explicit ListingMerger(const std::vector<Site>& sites) : sites_(sites) {}

  void add(Rank rank, const Listing& listing) {
    listing.error.throw_if_set();
    for (const auto& [pattern, has_match] : listing.patterns) patterns_[pattern] |= has_match;
    for (const FileEntry& file : listing.files) {
      const auto [found, is_new] =
          files_.try_emplace(file.name, Found{file.size, file.sample_digest, rank, 0});
      if (!is_new) compare(found->second, rank, file);
      found->second.holders = with_site(found->second.holders, sites_[rank].digest);
      if (files_.size() > files_max) {
        worker::refuse(
            formatted("the hosts have more than the limit of {} files; join them into "
                      "larger ones",
                      files_max));
      }
    }
  }

  [[nodiscard]] Catalog finish(const DataLocation& location) const {
    for (const auto& [pattern, has_match] : patterns_) {
      if (has_match) continue;
      worker::refuse(formatted("no file matches '{}' on any host; rank 0 looked from '{}' on {}",
                               printable(location.root + pattern, PATH_MAX),
                               printable(location.folder, PATH_MAX), location.host));
    }
    if (files_.empty()) worker::refuse("the list of files is empty; name a file or a pattern");
    Catalog catalog;
    std::map<std::uint32_t, std::uint32_t> groups;
    for (const auto& [name, found] : files_) {
      const auto [group, is_new] = groups.try_emplace(found.holders, catalog.groups.size());
      if (is_new) catalog.groups.push_back(ranks_of(found.holders));
      catalog.files.push_back({name, found.size, found.sample_digest, group->second});
    }
    return catalog;
  }

 private:
  struct Found {
    std::uint64_t size;
    std::uint64_t sample_digest;
    Rank first;
    std::uint32_t holders;
  };
  /// A set of sites is a smaller set and one more site, so a file needs only an index. 0 is empty.
  using SiteSet = std::pair<std::uint32_t, std::uint64_t>;

  std::uint32_t with_site(std::uint32_t set, std::uint64_t site) {
    const auto [entry, is_new] = set_indices_.try_emplace({set, site}, sets_.size());
    if (is_new) sets_.push_back(entry->first);
    return entry->second;
  }

  [[nodiscard]] std::vector<Rank> ranks_of(std::uint32_t set) const {
    std::vector<Rank> ranks;
    for (; set != 0; set = sets_[set].first) {
      const std::vector<Rank>& site_ranks = ranks_by_site_.at(sets_[set].second);
      ranks.insert(ranks.end(), site_ranks.begin(), site_ranks.end());
    }
    std::ranges::sort(ranks);
    return ranks;
  }

  void compare(const Found& found, Rank rank, const FileEntry& file) const {
    if (found.size == file.size && found.sample_digest == file.sample_digest) return;
    const auto copy_of = [&](Rank holder) {
      return DataLocation{"", sites_[holder].root, sites_[holder].host}.describe(file.name);
    };
    const std::string difference =
        found.size == file.size
            ? formatted("{} and {} hold different bytes", copy_of(found.first), copy_of(rank))
            : formatted("{} has {}, but {} has {}", copy_of(found.first),
                        count_of(found.size, "byte"), copy_of(rank), count_of(file.size, "byte"));
    throw Error(ErrorCode::mismatch,
                difference + "; copy one over the other, or rename one if they are different data",
                {}, {rank, found.first});
  }

  const std::vector<Site>& sites_;
  std::map<std::uint64_t, std::vector<Rank>> ranks_by_site_ = ranks_by_site(sites_);
  std::map<std::string, bool> patterns_;
  std::map<std::string, Found> files_;
  std::vector<SiteSet> sets_{{}};
  std::map<SiteSet, std::uint32_t> set_indices_;
};

}  // namespace

Site Site::of(const DataLocation& location, std::uint32_t node, const Patterns& patterns) {
  Site site{location.host, patterns.root()};
  for (const Patterns::Entry& entry : patterns.entries()) {
    site.tails_digest += digest_of(std::string_view(entry.pattern).substr(site.root.size()));
  }
  site.digest = combine(combine(node, digest_of(location.folder + site.root)), site.tails_digest);
  return site;
}

void settle_roots(std::vector<Site>& sites) {
  const auto differs = [&](const Site& site) { return site.tails_digest != sites[0].tails_digest; };
  if (std::ranges::none_of(sites, differs)) return;
  for (Site& site : sites) site.root.clear();
}

Catalog list_files(Peers& peers, const std::vector<Site>& sites, const Patterns& patterns,
                   const DataLocation& location) {
  const Rank rank = peers.rank();
  const std::vector<Rank> site_ranks = ranks_by_site(sites).at(sites[rank].digest);
  ListingResult outcome;
  ListingMerger merger(sites);
  peers.gather(encode(list_own(rank, site_ranks, patterns, location)),
               [&](Rank from, std::string_view message) {
                 if (outcome.error.is_set()) return;
                 outcome.error.set(catch_data_error(
                     from, [&] { merger.add(from, WireReader(message).read<Listing>()); }));
               });
  if (rank == 0 && !outcome.error.is_set()) {
    outcome.error.set(catch_data_error(rank, [&] { outcome.catalog = merger.finish(location); }));
  }
  outcome = WireReader(peers.broadcast(encode(outcome))).read<ListingResult>();
  outcome.error.throw_if_set();
  return std::move(outcome.catalog);
}

}  // namespace trun::loader
