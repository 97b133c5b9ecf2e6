#include "orchestrator/job/checkpoints/save_watch.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr Duration look_interval = 90ms;
// Looking takes at most a twentieth of a core, and a large job looks less often.
constexpr int rest_per_look = 20;
constexpr std::size_t hosts_per_interval = 64;
constexpr int tries_max = 3;
constexpr Duration unfinished_patience = 120s;

/// Logs and the times of folders change all the time, and say nothing about a save.
FileVersions versions_that_count(FolderUnion files) {
  std::erase_if(files, [](const auto& item) {
    return item.second.is_log() || item.second.seen->entry.is_folder();
  });
  return versions_of(files);
}

}  // namespace

SaveWatch::SaveWatch(Context& context, SaveJudge& judge, std::uint64_t& serials,
                     const std::vector<HostIndex>& hosts, std::uint32_t world_size)
    : context_(context), judge_(judge), serials_(serials), world_size_(world_size) {
  for (const HostIndex host : hosts) {
    places_[host] = views_.size();
    views_.push_back({host});
  }
}

bool SaveWatch::has(HostIndex host) const { return places_.contains(host); }

void SaveWatch::begin(const std::optional<Manifest>& restored) {
  judge_.note_saved(restored.value_or(Manifest()), {}, {});
  task_ = restored ? Task::note_restored : Task::take_all;
  tries_left_ = tries_max;
}

void SaveWatch::look_for_marker() {
  task_ = Task::look_for_marker;
  is_judged_ = false;
  tries_left_ = tries_max;
}

void SaveWatch::take_all() {
  task_ = Task::take_all;
  tries_left_ = tries_max;
}

void SaveWatch::give_up() {
  is_watching_ = false;
  task_ = Task::none;
  step_ = Step::resting;
  awaited_.clear();
}

void SaveWatch::receive(HostIndex host, FolderView view) {
  if (step_ != Step::looking || view.serial != serial_ || awaited_.erase(host) == 0) return;
  if (view.problem) {
    problem_ = {host, std::move(*view.problem)};
    has_step_failed_ = true;
    return;
  }
  HostView& kept = views_[places_.at(host)];
  kept.note_clock(view.clock, looked_at_, context_.now);
  slowest_look_ = std::max(slowest_look_, view.took);
  has_read_restored_ = has_read_restored_ || view.has_read_restored;
  if (view.is_as_before) return;
  kept.files = std::move(view.files);
  kept.removed = {view.removed.begin(), view.removed.end()};
  changed_at_ = context_.now;
  is_judged_ = false;
}

void SaveWatch::receive(HostIndex host, const FilesCaptured& captured) {
  if (step_ != Step::capturing || captured.serial != serial_ || awaited_.erase(host) == 0) return;
  if (captured.problem) {
    problem_ = {host, *captured.problem};
    refused_ = capturing_versions_;
    tries_left_ = 0;
  }
  has_step_failed_ = has_step_failed_ || captured.problem || captured.has_changed;
  capturing_.files.insert(capturing_.files.end(), captured.files.begin(), captured.files.end());
}

void SaveWatch::advance(const std::vector<std::uint64_t>& still_needed) {
  if (step_ == Step::looking && awaited_.empty()) {
    step_ = Step::resting;
    const auto crowd = static_cast<int>(1 + views_.size() / hosts_per_interval);
    next_look_ = context_.now + std::max(look_interval * crowd, slowest_look_ * rest_per_look);
    if (task_of_step_ == task_) judge_views(still_needed);
  }
  if (step_ == Step::capturing && awaited_.empty()) conclude_capture();
  const bool is_due = is_watching_ && context_.now >= next_look_;
  if (step_ == Step::resting && (task_ != Task::none || is_due)) look();
}

void SaveWatch::look() {
  step_ = Step::looking;
  task_of_step_ = task_;
  has_step_failed_ = false;
  serial_ = ++serials_;
  looked_at_ = context_.now;
  slowest_look_ = 0ms;
  for (const HostView& view : views_) awaited_.insert(view.host);
  context_.send({awaited_.begin(), awaited_.end()},
                LookAtFolder{serial_, !std::exchange(has_begun_, true), task_ == Task::take_all});
}

void SaveWatch::end_task() {
  if (task_of_step_ == task_) task_ = Task::none;
}

void SaveWatch::judge_views(const std::vector<std::uint64_t>& still_needed) {
  if (has_step_failed_ || task_ == Task::note_restored) {
    end_task();
  } else if (task_ == Task::take_all) {
    const Candidate candidate = judge_.take_all(views_);
    if (candidate.is_new) {
      capture(candidate, still_needed);
    } else {
      end_task();
    }
  } else if (task_ == Task::look_for_marker || is_watching_) {
    judge_finished(still_needed);
  }
}

void SaveWatch::judge_finished(const std::vector<std::uint64_t>& still_needed) {
  if (is_judged_) {
    note_unfinished({.unfinished = unfinished_});
    end_task();
    return;
  }
  const Candidate candidate = judge_.take_finished(views_, world_size_);
  note_unfinished(candidate);
  const bool is_last_look = task_ == Task::look_for_marker;
  const bool is_trusted = !candidate.is_best_effort || !is_last_look;
  FileVersions versions = versions_that_count(candidate.fresh);
  if (!candidate.is_new || !is_trusted || versions == refused_) {
    is_judged_ = true;
    end_task();
    return;
  }
  // No rank runs at the last look, so nothing can change any more.
  const bool is_steady = is_last_look || versions == seen_last_round_;
  seen_last_round_ = std::move(versions);
  const bool is_quiet = is_last_look || context_.now >= changed_at_ + candidate.quiet_needed;
  if (is_steady && is_quiet) {
    capture(candidate, still_needed);
  } else if (candidate.quiet_needed == 0ms) {
    next_look_ = context_.now;
  }
}

void SaveWatch::note_unfinished(const Candidate& candidate) {
  unfinished_ = candidate.unfinished;
  if (unfinished_.empty() && !candidate.is_new) unfinished_since_.reset();
  if (!unfinished_since_ && (!unfinished_.empty() || candidate.is_new)) {
    unfinished_since_ = context_.now;
  }
  if (!unfinished_since_ || context_.now - unfinished_patience < *unfinished_since_) return;
  unfinished_since_ = Instant::max();
  context_.say(
      Tone::warning,
      formatted("no checkpoint has been kept for {}, because {}; trun checkpoint tells trun "
                "when a save is over",
                format_duration(unfinished_patience),
                unfinished_.empty() ? "the folder keeps changing"
                                    : "the save of " + quote(unfinished_) + " seems unfinished"));
}

void SaveWatch::capture(const Candidate& candidate,
                        const std::vector<std::uint64_t>& still_needed) {
  step_ = Step::capturing;
  serial_ = ++serials_;
  capturing_ = {serial_, candidate.carried, candidate.is_best_effort};
  capturing_versions_ = versions_that_count(candidate.fresh);
  std::map<HostIndex, CaptureFiles> orders;
  for (const auto& [path, file] : candidate.fresh) {
    if (file.seen->entry.is_regular()) {
      orders[file.view->host].files.push_back(*file.seen);
    } else {
      capturing_.files.push_back(file.seen->entry);
    }
  }
  for (auto& [host, order] : orders) {
    order.serial = serial_;
    order.still_needed = still_needed;
    awaited_.insert(host);
    context_.send({host}, std::move(order));
  }
}

void SaveWatch::conclude_capture() {
  step_ = Step::resting;
  if (has_step_failed_) {
    --tries_left_;
    if (tries_left_ > 0 || task_of_step_ == Task::none) return;
    if (!problem_) {
      problem_ = {views_.front().host, Error(ErrorCode::system, "its files keep changing")};
    }
    end_task();
    return;
  }
  // A folder then comes before all that it holds.
  std::ranges::sort(capturing_.files, {}, &FileEntry::path);
  FileVersions whole_union;
  for (const HostView& view : views_) {
    for (const SeenFile& file : view.files) {
      if (file.is_written) whole_union.try_emplace(file.entry.path, view.host, file.changed);
    }
  }
  judge_.note_saved(capturing_.files, std::move(capturing_versions_), std::move(whole_union));
  save_ = std::move(capturing_);
  unfinished_since_.reset();
  end_task();
}

}  // namespace trun
