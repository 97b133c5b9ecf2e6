// Sends a call's shared value once to each host.
#pragma once

#include "worker/pool/scheduler.hpp"

namespace trun::pool {

/// One worker of a host gets a large shared value, and the others are told where it keeps it. Any
/// of them that cannot open that place gets the value too. It does no I/O.
class SharedRelay {
 public:
  /// `hosts` has the host of each worker.
  explicit SharedRelay(std::vector<std::string> hosts) : hosts_(std::move(hosts)) {}

  /// Returns what to send in place of the scheduler's order.
  [[nodiscard]] std::vector<Send> route(const Send& order);
  [[nodiscard]] std::vector<Send> hear(WorkerIndex worker, const SharedHeld& held);
  [[nodiscard]] std::vector<Send> hear(WorkerIndex worker, const SharedWanted& wanted);
  [[nodiscard]] std::vector<Send> lose(WorkerIndex worker);

 private:
  struct Copy {
    std::weak_ptr<const std::string> value{};  ///< It expires when the call is closed.
    std::optional<WorkerIndex> receiver{};     ///< The value is on its way to this worker.
    std::optional<SharedPlace> place{};
    std::set<WorkerIndex> waiting{};
  };

  [[nodiscard]] static std::vector<Send> serve(CallId call, Copy& copy);

  std::vector<std::string> hosts_;
  std::map<std::pair<CallId, std::string>, Copy> copies_;
};

}  // namespace trun::pool
