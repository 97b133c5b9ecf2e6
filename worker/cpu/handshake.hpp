// The step with which every collective on buffers begins.
#pragma once

#include "worker/cpu/fabric.hpp"
#include "worker/cpu/flow.hpp"

namespace trun::worker {

/// The handshake is an allreduce of what the ranks have called, so that no rank moves data that
/// another does not expect. Small data travels with it, and then it is the only step.
class Handshake {
 public:
  Handshake(Fabric& fabric, Flow& flow) : fabric_(fabric), flow_(flow) {}

  /// Tells whether that much data should travel with the handshake. All ranks get the same answer.
  [[nodiscard]] bool carries(OperationKind kind, std::size_t bytes) const;

  /// The agreement is the same on every rank; if it holds, so is the combined data.
  /// The result lasts until the next call.
  [[nodiscard]] const Summary& run(const Operation& operation, ConstBytes data,
                                   const Arithmetic& arithmetic);

 private:
  void sum_up_host(const Arithmetic& arithmetic);
  void sum_up_hosts(const Arithmetic& arithmetic);
  /// Either host may be absent. What is received is stored in `other_`.
  void exchange(std::optional<std::uint32_t> to_host, std::optional<std::uint32_t> from_host);
  void merge(bool other_is_earlier, const Arithmetic& arithmetic);

  Fabric& fabric_;
  Flow& flow_;
  std::uint64_t sequence_ = 0;
  Summary own_;
  Summary other_;
};

}  // namespace trun::worker
