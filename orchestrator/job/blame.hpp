#pragma once

#include "orchestrator/job/collectives.hpp"
#include "orchestrator/job/last_words.hpp"

namespace trun {

/// With the line for the logs, a verdict fits a terminal of 25 lines.
inline constexpr std::size_t verdict_lines_max = 24;

/// Tells the cause of an attempt's failure from its echoes, whatever the order of their arrival.
class Blame {
 public:
  /// `plan` must outlive this.
  explicit Blame(const Plan& plan) : plan_(plan) {}

  /// `told` is the failed collective that the rank had just heard of.
  void add(const RankExited& exited, int pid, std::optional<Collectives::Cause> told);
  void add(const RankAborted& aborted, int pid, std::optional<Collectives::Cause> told);
  /// A cause that is no rank's exit.
  void add(Failure failure);

  [[nodiscard]] bool has_failure() const { return first_.has_value(); }
  /// False while all failures so far may be echoes of a rank that is still on its way out.
  [[nodiscard]] bool is_certain() const;
  /// Needs a failure.
  [[nodiscard]] Failure verdict() const;

 private:
  struct Suspect {
    Failure failure;
    Echo echo = Echo::none;
    std::optional<RankExited> exited{};  ///< Absent if `failure` is not about its own exit.
  };

  void consider(Suspect suspect);
  /// When every failure is an echo: the rank that they are echoes of, if one stands out.
  [[nodiscard]] std::optional<Suspect> find_origin(const Suspect& first) const;
  [[nodiscard]] std::string describe_others(std::optional<Rank> culprit) const;

  const Plan& plan_;
  std::optional<Suspect> first_;
  std::optional<Suspect> raised_then_stopped_;
  std::vector<Rank> succeeded_;
  std::vector<Rank> failed_;
  std::vector<Rank> followed_;
  std::vector<Rank> stopped_;
  bool one_gave_up_waiting_ = false;
};

}  // namespace trun
