#include "orchestrator/job/checkpoints/folder_union.hpp"

#include <algorithm>

#include "orchestrator/job/checkpoints/file_kinds.hpp"

namespace trun {
namespace {

// The kernel dates files by a clock that may lag this much.
constexpr std::int64_t clock_tick_nanoseconds = 10'000'000;

bool has_removed(const HostView& view, std::string_view path) {
  for (; !path.empty(); path = folder_part(path)) {
    if (view.removed.contains(path)) return true;
  }
  return false;
}

}  // namespace

void HostView::note_clock(std::int64_t clock, Instant asked_at, Instant answered_at) {
  const std::int64_t least = asked_at.time_since_epoch().count() - clock;
  const std::int64_t most = answered_at.time_since_epoch().count() - clock;
  // NTP slews each of the two clocks by at most 500 parts in a million.
  const std::int64_t drift = (answered_at - measured_at.value_or(answered_at)).count() / 1000;
  offset_min = std::max(least, offset_min - drift);
  offset_max = std::min(most, offset_max + drift);
  const bool was_clock_set = offset_min > offset_max;
  if (!measured_at || was_clock_set) {
    offset_min = least;
    offset_max = most;
  }
  measured_at = answered_at;
}

bool UnionFile::is_later_than(const UnionFile& other) const {
  if (seen->is_written != other.seen->is_written) return seen->is_written;
  const std::int64_t lead = seen->entry.modified - other.seen->entry.modified;
  if (view == other.view) return lead > 0;
  return lead + view->offset_min - other.view->offset_max > clock_tick_nanoseconds;
}

FolderUnion unite(const std::vector<HostView>& views, const FileVersions& earlier) {
  FolderUnion files;
  for (const HostView& view : views) {
    for (const SeenFile& seen : view.files) {
      UnionFile& chosen = files.try_emplace(seen.entry.path, UnionFile{&view, &seen}).first->second;
      if (seen.is_written && !chosen.seen->is_written) chosen = {&view, &seen};
    }
  }
  std::erase_if(files, [&](const auto& item) {
    const UnionFile& file = item.second;
    if (file.seen->is_written && !is_same_version(earlier, file)) return false;
    return std::ranges::any_of(views,
                               [&](const HostView& view) { return has_removed(view, item.first); });
  });
  return files;
}

FileVersions versions_of(const FolderUnion& files) {
  FileVersions versions;
  for (const auto& [path, file] : files) {
    versions.emplace_hint(versions.end(), path, std::pair(file.view->host, file.seen->changed));
  }
  return versions;
}

bool is_same_version(const FileVersions& versions, const UnionFile& file) {
  const auto known = versions.find(file.seen->entry.path);
  return known != versions.end() && known->second == std::pair(file.view->host, file.seen->changed);
}

}  // namespace trun
