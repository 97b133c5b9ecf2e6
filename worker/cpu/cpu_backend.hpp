// The CPU back end, which runs collectives over shared memory and TCP.
#pragma once

#include "worker/cpu/handshake.hpp"

namespace trun::worker {

/// Runs collectives on host memory. For GPU memory it only makes sure that the ranks agree.
class CpuBackend {
 public:
  explicit CpuBackend(Fabric::Parts parts) : fabric_(std::move(parts)) {}

  /// Returns a disagreement that all ranks have found, and that leaves them in step.
  /// Anything that it throws leaves them out of step.
  [[nodiscard]] std::optional<Error> run(const BufferCall& request);

 private:
  [[nodiscard]] ConstBytes data_to_carry(const BufferCall& request, std::size_t bytes);
  void take_carried(const BufferCall& request, const Summary& summary,
                    const Arithmetic& arithmetic);
  [[nodiscard]] Error describe_disagreement(const Agreement& agreement) const;

  void begin_ring(const Arithmetic* arithmetic = nullptr);
  [[nodiscard]] Rank rank_before(std::uint32_t steps) const;
  void broadcast(const BufferCall& request);
  void reduce(const BufferCall& request, const Arithmetic& arithmetic);
  void allgather(const BufferCall& request);
  void reduce_scatter(const BufferCall& request, const Arithmetic& arithmetic);
  void alltoall(const BufferCall& request);
  void pass_message(const BufferCall& request);

  Fabric fabric_;
  Flow flow_{fabric_.waiter()};
  Handshake handshake_{fabric_, flow_};
  std::vector<std::byte> scratch_;
};

}  // namespace trun::worker
