// How the ranks come to one list of files.
#pragma once

#include "worker/loader/data_set.hpp"
#include "worker/loader/patterns.hpp"
#include "worker/loader/peers.hpp"

namespace trun::loader {

/// Where a rank looks for files. Ranks with equal sites see the same ones, and share the work.
struct Site {
  std::string host{};
  std::string root{};
  std::uint64_t digest = 0;        ///< This covers its node, its working folder and its patterns.
  std::uint64_t tails_digest = 0;  ///< This covers its patterns without their root.
  TRUN_FIELDS(host, root, digest, tails_digest)

  [[nodiscard]] static Site of(const DataLocation& location, std::uint32_t node,
                               const Patterns& patterns);
};

/// Hosts may keep the data in different folders. If that is all that their patterns differ in,
/// files are named from there; otherwise this clears the roots, and names are whole paths.
void settle_roots(std::vector<Site>& sites);

/// All ranks must call this. They all return the same catalog, or throw the same Error.
[[nodiscard]] Catalog list_files(Peers& peers, const std::vector<Site>& sites,
                                 const Patterns& patterns, const DataLocation& location);

}  // namespace trun::loader
