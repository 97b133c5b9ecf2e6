// Watches one attempt's checkpoint folders, and has each finished save copied into the stores.
#pragma once

#include <utility>

#include "orchestrator/job/checkpoints/save_judge.hpp"
#include "orchestrator/job/context.hpp"

namespace trun {

/// A save whose content is in the stores of the hosts that wrote it.
struct CapturedSave {
  std::uint64_t serial = 0;
  Manifest files{};
  bool is_best_effort = false;
};

/// All hosts are asked in rounds. A save is captured only once two rounds in a row show the same
/// files, because then there was a moment at which all hosts had them.
class SaveWatch {
 public:
  /// `context`, `judge` and `serials` must outlive this. `hosts` are in the order of their ranks.
  SaveWatch(Context& context, SaveJudge& judge, std::uint64_t& serials,
            const std::vector<HostIndex>& hosts, std::uint32_t world_size);

  /// Notes the folders as they are before the ranks start. They are `restored`, or else are
  /// captured as they are found.
  void begin(const std::optional<Manifest>& restored);
  /// Looks at the folders again and again, for as long as it is wanted.
  void watch(bool is_wanted) { is_watching_ = is_wanted; }
  /// Looks once more, for a save that is over by its marker or its format. No rank may run.
  void look_for_marker();
  /// Captures the folders as they are, which nobody changes meanwhile.
  void take_all();
  /// Drops whatever is under way, and looks no more.
  void give_up();

  void receive(HostIndex host, FolderView view);
  void receive(HostIndex host, const FilesCaptured& captured);
  /// `still_needed` are the serials of earlier captures that are not committed yet.
  void advance(const std::vector<std::uint64_t>& still_needed);

  /// Tells whether all that was asked for has been done or has failed.
  [[nodiscard]] bool is_idle() const { return step_ == Step::resting && task_ == Task::none; }
  [[nodiscard]] bool is_taking_all() const { return task_ == Task::take_all; }
  [[nodiscard]] bool has(HostIndex host) const;
  [[nodiscard]] bool has_read_restored() const { return has_read_restored_; }
  [[nodiscard]] std::optional<CapturedSave> take_save() { return std::exchange(save_, {}); }
  /// Returns the host at fault, and why a save or a look has failed.
  [[nodiscard]] std::optional<std::pair<HostIndex, Error>> take_problem() {
    return std::exchange(problem_, {});
  }

 private:
  enum class Step : std::uint8_t { resting, looking, capturing };
  enum class Task : std::uint8_t { none, note_restored, look_for_marker, take_all };

  void look();
  void judge_views(const std::vector<std::uint64_t>& still_needed);
  void judge_finished(const std::vector<std::uint64_t>& still_needed);
  void note_unfinished(const Candidate& candidate);
  void capture(const Candidate& candidate, const std::vector<std::uint64_t>& still_needed);
  void conclude_capture();
  void end_task();

  Context& context_;
  SaveJudge& judge_;
  std::uint64_t& serials_;
  std::uint32_t world_size_;
  std::vector<HostView> views_;
  std::map<HostIndex, std::size_t> places_;
  bool is_watching_ = false;
  Task task_ = Task::none;
  Task task_of_step_ = Task::none;  ///< A step that began before a task does not serve it.
  int tries_left_ = 0;
  bool has_begun_ = false;

  Step step_ = Step::resting;
  std::uint64_t serial_ = 0;
  std::set<HostIndex> awaited_;
  bool has_step_failed_ = false;
  Instant looked_at_;
  Instant next_look_;
  Duration slowest_look_{};
  Instant changed_at_;
  bool is_judged_ = false;  ///< The views hold nothing new, so they need no second judgement.
  FileVersions seen_last_round_;
  FileVersions refused_;  ///< These could not be captured, and are not tried again.
  std::optional<Instant> unfinished_since_;
  std::string unfinished_;
  bool has_read_restored_ = false;

  CapturedSave capturing_;
  FileVersions capturing_versions_;
  std::optional<CapturedSave> save_;
  std::optional<std::pair<HostIndex, Error>> problem_;
};

}  // namespace trun
