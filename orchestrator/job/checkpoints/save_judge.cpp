#include "orchestrator/job/checkpoints/save_judge.hpp"

#include <algorithm>

#include "orchestrator/job/checkpoints/file_kinds.hpp"

namespace trun {
namespace {

// A pause between two files of one save looks like its end, so an unknown layout must rest this
// long.
constexpr Duration best_effort_quiet = 3s;
// The first torch file may turn out to be one of several.
constexpr Duration first_file_quiet = 300ms;

}  // namespace

bool SaveJudge::is_new(const UnionFile& file) const {
  return file.seen->is_written && !file.seen->entry.is_folder() && !file.is_log() &&
         !is_same_version(saved_versions_, file);
}

Candidate SaveJudge::take_all(const std::vector<HostView>& views) const {
  Candidate candidate{.fresh = unite(views, union_at_save_)};
  candidate.is_new = candidate.fresh.size() != saved_files_.size() ||
                     std::ranges::any_of(candidate.fresh, [this](const auto& item) {
                       return is_new(item.second) || item.second.is_log();
                     });
  return candidate;
}

Candidate SaveJudge::take_finished(const std::vector<HostView>& views, std::uint32_t world_size) {
  const FolderUnion files = unite(views, union_at_save_);
  const Saves saves = find_saves(files, world_size);
  Candidate candidate;
  LooseFiles loose;
  std::set<std::string, std::less<>> unfinished;
  for (const auto& [path, file] : files) {
    const auto* save = file.is_log() ? nullptr : save_holding(saves, path);
    const bool is_draft = save == nullptr && file.seen->is_written && is_named_like_draft(path);
    if (save != nullptr ? !save->second : !file.is_log() && !file.is_closed_and_whole()) {
      unfinished.insert(save != nullptr ? save->first : path);
      if (save == nullptr) loose.open = path;
      if (is_new(file)) candidate.unfinished = path;
      continue;
    }
    if (is_draft) continue;
    candidate.fresh.emplace(path, file);
    if (!is_new(file)) continue;
    if (save != nullptr) {
      candidate.is_new = has_markers_ = true;
    } else if (file.seen->state == SeenFile::State::torch_file) {
      loose.new_torch_files.push_back(file);
    } else if (!is_named_like_note(path)) {
      loose.new_others.push_back(file);
    }
  }
  carry_over(unfinished, candidate);
  if (!candidate.is_new) judge_loose_files(loose, candidate);
  return candidate;
}

void SaveJudge::carry_over(const std::set<std::string, std::less<>>& paths,
                           Candidate& candidate) const {
  Saves left_out;
  for (const std::string& path : paths) left_out[path] = false;
  for (const FileEntry& file : saved_files_) {
    if (save_holding(left_out, file.path) != nullptr && !candidate.fresh.contains(file.path)) {
      candidate.carried.push_back(file);
    }
  }
}

void SaveJudge::learn(const LooseFiles& loose) {
  for (const UnionFile& file : loose.new_torch_files) {
    const std::string& path = file.seen->entry.path;
    torch_series_.emplace(file.view->host, without_digits(path));
    const auto follows = [&](const UnionFile& other) { return !file.is_later_than(other); };
    if (is_named_like_shard(path) || std::ranges::any_of(loose.new_others, follows)) {
      saves_several_files_ = true;
    }
  }
  if (torch_series_.size() > 1 || (has_saved_torch_file_ && !loose.new_others.empty())) {
    saves_several_files_ = true;
  }
}

void SaveJudge::judge_loose_files(const LooseFiles& loose, Candidate& candidate) {
  learn(loose);
  if (loose.new_torch_files.empty() && loose.new_others.empty()) return;
  const bool is_lone_file = !loose.new_torch_files.empty() && !saves_several_files_;
  // Only a later file of the same series may be under way beside a lone one.
  const bool is_next_open = is_lone_file && has_saved_torch_file_ &&
                            (is_named_like_draft(loose.open) ||
                             without_digits(loose.open) == torch_series_.begin()->second);
  candidate.is_new = candidate.unfinished.empty() || is_next_open;
  if (is_lone_file && !has_markers_) {
    candidate.quiet_needed = has_saved_torch_file_ ? 0ms : first_file_quiet;
    return;
  }
  candidate.quiet_needed = best_effort_quiet;
  candidate.is_best_effort = !has_markers_;
}

void SaveJudge::note_saved(Manifest files, FileVersions versions, FileVersions whole_union) {
  saved_files_ = std::move(files);
  // A file that was carried over is still the version that it was.
  if (!versions.empty()) versions.merge(saved_versions_);
  saved_versions_ = std::move(versions);
  std::erase_if(saved_versions_,
                [&](const auto& item) { return !whole_union.contains(item.first); });
  union_at_save_ = std::move(whole_union);
  has_saved_torch_file_ = has_saved_torch_file_ || !torch_series_.empty();
  // Rank 0 may move to another host between two attempts.
  if (saved_versions_.empty() && !saves_several_files_) torch_series_.clear();
}

}  // namespace trun
