// The hosts that an attempt has lost, and whether the fault was really theirs.
#pragma once

#include <map>

#include "orchestrator/job/context.hpp"

namespace trun {

class HostLosses {
 public:
  /// Both arguments must outlive this.
  HostLosses(Context& context, const Plan& plan) : context_(context), plan_(plan) {}

  void add(HostIndex host) { times_.emplace(host, context_.now); }
  [[nodiscard]] bool contains(HostIndex host) const { return times_.contains(host); }
  /// Keeps the news of a loss that is not the verdict, until it is clear whether it is news.
  void warn_later(std::string text) { warnings_.push_back(std::move(text)); }

  /// Returns the attempt's verdict. Where that names a lost host, but the launch machine has slept
  /// or has lost all hosts at once, the result names no host instead.
  [[nodiscard]] Failure conclude(Failure verdict);

 private:
  [[nodiscard]] std::optional<std::string> explain_by_absence() const;
  [[nodiscard]] std::optional<std::string> explain_by_network(const std::string& named) const;

  Context& context_;
  const Plan& plan_;
  std::map<HostIndex, Instant> times_;
  std::vector<std::string> warnings_;
};

}  // namespace trun
