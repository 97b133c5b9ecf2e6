// Merges the hosts' checkpoint folders into the one that a shared disk would have.
#pragma once

#include <map>
#include <set>

#include "base/clock.hpp"
#include "transport/protocol/agent/checkpoints.hpp"

namespace trun {

/// What one host last showed of its folder.
struct HostView {
  HostIndex host{};
  std::vector<SeenFile> files{};
  std::set<std::string, std::less<>> removed{};
  /// The launcher's clock is ahead of the host's by between these many nanoseconds.
  std::int64_t offset_min = 0;
  std::int64_t offset_max = 0;
  std::optional<Instant> measured_at{};

  /// Takes in a reading of the host's clock. Earlier readings still count, so that one late answer
  /// does not hide which of two files came first.
  void note_clock(std::int64_t clock, Instant asked_at, Instant answered_at);
};

/// It points into a HostView.
struct UnionFile {
  const HostView* view;
  const SeenFile* seen;

  [[nodiscard]] bool is_log() const { return (seen->entry.traits & FileEntry::is_log) != 0; }
  [[nodiscard]] bool is_closed_and_whole() const {
    return seen->state == SeenFile::State::closed || seen->state == SeenFile::State::torch_file;
  }
  /// Returns true only if that is certain, whatever the hosts' clocks say.
  [[nodiscard]] bool is_later_than(const UnionFile& other) const;
};

using FolderUnion = std::map<std::string, UnionFile, std::less<>>;

/// Each path has its host and its time of change, which together stand for its content.
using FileVersions = std::map<std::string, std::pair<HostIndex, std::int64_t>, std::less<>>;

/// `views` are in the order of the ranks. A file that a host wrote wins over one that it merely
/// has, and then the lowest rank wins. What one host removed goes from all, unless it was written
/// after `earlier`, the union at the last save.
[[nodiscard]] FolderUnion unite(const std::vector<HostView>& views, const FileVersions& earlier);

[[nodiscard]] FileVersions versions_of(const FolderUnion& files);
[[nodiscard]] bool is_same_version(const FileVersions& versions, const UnionFile& file);

}  // namespace trun
