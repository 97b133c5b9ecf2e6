// Finds the cause of a failed attempt, and words its verdict.
#pragma once

#include "orchestrator/job/collectives.hpp"
#include "orchestrator/job/stderr_tail.hpp"

namespace trun {

/// With the line for the logs, a verdict fits a terminal of 25 lines.
inline constexpr std::size_t verdict_lines_max = 24;

/// Tells the rank at fault from its followers, in whatever order their exits arrive.
class Blame {
 public:
  /// `plan` must outlive this.
  explicit Blame(const Plan& plan) : plan_(plan) {}

  /// `told` is the failed collective that the rank had just heard of.
  void add(const RankExited& exited, int pid, std::optional<Collectives::Cause> told);
  void add(const RankAborted& aborted, int pid, std::optional<Collectives::Cause> told);
  /// PyTorch's collectives were waiting like this just before the first failure.
  void note_wait(WaitingStatus wait, bool is_mismatch) {
    torch_wait_ = {std::move(wait), is_mismatch};
  }
  /// Adds a cause that is no rank's exit.
  void add(Failure failure);

  [[nodiscard]] bool has_failure() const { return first_.has_value(); }
  /// Returns false while every failure so far may be that of a follower.
  [[nodiscard]] bool is_certain() const;
  /// Returns the verdict. There must be a failure.
  [[nodiscard]] Failure verdict() const;
  /// Returns the end of what the rank at fault wrote there, if it has exited.
  [[nodiscard]] std::string culprit_stderr() const;

 private:
  struct Suspect {
    Failure failure;
    SecondaryFailure secondary = SecondaryFailure::none;
    std::optional<RankExited> exited{};  ///< This is absent if `failure` is not about its own exit.
  };

  void consider(Suspect suspect);
  /// When only followers have failed, returns the rank that they followed, if one stands out.
  [[nodiscard]] std::optional<Suspect> find_origin(const Suspect& first) const;
  /// Makes the rank that PyTorch's collectives were waiting for the origin.
  void blame_absent_rank(Suspect& origin) const;
  [[nodiscard]] std::string describe_others(std::optional<Rank> culprit) const;

  const Plan& plan_;
  std::optional<Suspect> first_;
  std::optional<Suspect> raised_then_stopped_;
  std::vector<Rank> succeeded_;
  std::vector<Rank> failed_;
  std::vector<Rank> followed_;
  std::vector<Rank> stopped_;
  std::optional<std::pair<WaitingStatus, bool>> torch_wait_;
  bool one_gave_up_waiting_ = false;
};

}  // namespace trun
