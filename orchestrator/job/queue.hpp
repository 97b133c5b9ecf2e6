// A job's wait for free GPUs or slots.
#pragma once

#include "orchestrator/job/context.hpp"
#include "orchestrator/plan/vacancy.hpp"

namespace trun {

/// What a start that could not go on has found.
struct Blockage {
  HostFacts facts;
  std::optional<Plan> ideal{};  ///< This would be the plan if no other job were there.
  std::string trouble{};        ///< Without such a plan, this says why.
};

/// Keeps the job's ticket on its hosts, and its place in the status. It holds no claims.
class Queue {
 public:
  /// Announces the ticket, and then gives up the job's claims. `context` must outlive this.
  Queue(Context& context, Blockage blockage);

  void receive(HostIndex host, HostUse use);
  /// Tells whether a new start is likely to succeed.
  [[nodiscard]] bool has_room() const { return has_room_; }

 private:
  void judge();
  [[nodiscard]] std::optional<Plan> fit(const Viewpoint& viewpoint) const;
  [[nodiscard]] std::string describe_lack(const Plan& ideal) const;

  Context& context_;
  Blockage found_;
  QueueTicket ticket_;
  std::map<HostIndex, Waiter> announced_;
  bool has_room_ = false;
};

/// Names those who use one of a host's GPUs, or its slots: "ada (job 1a2b3c4d5e)", "bob (python)".
/// An empty `resource` stands for all.
[[nodiscard]] std::vector<std::string> users_of(const HostUse& use, const std::string& own_job,
                                                const std::string& resource);

}  // namespace trun
