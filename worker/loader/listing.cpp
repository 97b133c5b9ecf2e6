#include "worker/loader/listing.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "transport/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/hash.hpp"
#include "worker/loader/problem.hpp"

namespace trun::loader {
namespace {

/// One rank's part of what its site has.
struct Listing {
  Problem problem{};
  std::vector<FileEntry> files{};
  std::map<std::string, bool> patterns{};  ///< Whether each has a match.
  TRUN_FIELDS(problem, files, patterns)
};

struct Outcome {
  Problem problem{};
  Catalog catalog{};
  TRUN_FIELDS(problem, catalog)
};

/// Every rank's site, as the ranks that share it.
std::map<std::uint64_t, std::vector<Rank>> ranks_by_site(const std::vector<Site>& sites) {
  std::map<std::uint64_t, std::vector<Rank>> ranks;
  for (Rank rank = 0; rank < sites.size(); ++rank) ranks[sites[rank].digest].push_back(rank);
  return ranks;
}

Listing list_own(Rank rank, std::span<const Rank> mates, const Patterns& patterns,
                 const Place& place) {
  Listing listing;
  listing.problem = problem_of(rank, [&] {
    std::set<std::string> names;
    for (const auto& [given, pattern] : patterns.entries()) {
      const std::vector<std::string> paths = find_matches(pattern);
      if (rank == mates.front()) {
        listing.patterns[place.root.empty() ? given : pattern.substr(place.root.size())] |=
            !paths.empty();
      }
      for (const std::string& path : paths) names.insert(path.substr(place.root.size()));
      if (names.size() > files_max) {
        worker::refuse(
            formatted("the patterns match more than the limit of {} files; join them "
                      "into larger ones",
                      files_max));
      }
    }
    for (const std::string& name : names) {
      if (mates[digest_of(name) % mates.size()] != rank) continue;
      const DataFile file(place, name);
      listing.files.push_back({name, file.size(), file.sample_digest()});
    }
  });
  return listing;
}

/// Rank 0's sum of all listings.
class Merger {
 public:
  explicit Merger(const std::vector<Site>& sites) : sites_(sites) {}

  void add(Rank rank, const Listing& listing) {
    listing.problem.raise();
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

  [[nodiscard]] Catalog finish(const Place& place) const {
    for (const auto& [pattern, has_match] : patterns_) {
      if (has_match) continue;
      worker::refuse(formatted("no file matches '{}' on any host; rank 0 looked from '{}' on {}",
                               printable(place.root + pattern, PATH_MAX),
                               printable(place.folder, PATH_MAX), place.host));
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
      const std::vector<Rank>& mates = ranks_by_site_.at(sets_[set].second);
      ranks.insert(ranks.end(), mates.begin(), mates.end());
    }
    std::ranges::sort(ranks);
    return ranks;
  }

  void compare(const Found& found, Rank rank, const FileEntry& file) const {
    if (found.size == file.size && found.sample_digest == file.sample_digest) return;
    const auto copy_of = [&](Rank holder) {
      return Place{"", sites_[holder].root, sites_[holder].host}.describe(file.name);
    };
    const std::string difference =
        found.size == file.size
            ? formatted("{} and {} hold different bytes", copy_of(found.first), copy_of(rank))
            : formatted("{} has {}, but {} has {}", copy_of(found.first),
                        count_of(found.size, "byte"), copy_of(rank), count_of(file.size, "byte"));
    throw worker::Fault{
        TRUN_ERROR_MISMATCH,
        difference + "; copy one over the other, or rename one if they are different data",
        {rank, found.first}};
  }

  const std::vector<Site>& sites_;
  std::map<std::uint64_t, std::vector<Rank>> ranks_by_site_ = ranks_by_site(sites_);
  std::map<std::string, bool> patterns_;
  std::map<std::string, Found> files_;
  std::vector<SiteSet> sets_{{}};
  std::map<SiteSet, std::uint32_t> set_indices_;
};

}  // namespace

Site Site::of(const Place& place, std::uint32_t node, const Patterns& patterns) {
  Site site{place.host, patterns.root()};
  for (const Patterns::Entry& entry : patterns.entries()) {
    site.tails_digest += digest_of(std::string_view(entry.pattern).substr(site.root.size()));
  }
  site.digest = combine(combine(node, digest_of(place.folder + site.root)), site.tails_digest);
  return site;
}

void settle_roots(std::vector<Site>& sites) {
  const auto differs = [&](const Site& site) { return site.tails_digest != sites[0].tails_digest; };
  if (std::ranges::none_of(sites, differs)) return;
  for (Site& site : sites) site.root.clear();
}

Catalog list_files(Peers& peers, const std::vector<Site>& sites, const Patterns& patterns,
                   const Place& place) {
  const Rank rank = peers.rank();
  const std::vector<Rank> mates = ranks_by_site(sites).at(sites[rank].digest);
  Outcome outcome;
  Merger merger(sites);
  peers.gather(worker::encode(list_own(rank, mates, patterns, place)),
               [&](Rank from, std::string_view message) {
                 if (outcome.problem) return;
                 outcome.problem = problem_of(
                     from, [&] { merger.add(from, WireReader(message).read<Listing>()); });
               });
  if (rank == 0 && !outcome.problem) {
    outcome.problem = problem_of(rank, [&] { outcome.catalog = merger.finish(place); });
  }
  outcome = WireReader(peers.broadcast(worker::encode(outcome))).read<Outcome>();
  outcome.problem.raise();
  return std::move(outcome.catalog);
}

}  // namespace trun::loader
