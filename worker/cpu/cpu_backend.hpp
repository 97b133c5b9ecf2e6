#pragma once

#include "worker/cpu/opening.hpp"

namespace trun::worker {

/// Collectives on host memory. For GPU memory it only makes sure that the ranks agree.
class CpuBackend {
 public:
  explicit CpuBackend(Fabric::Parts parts) : fabric_(std::move(parts)) {}

  /// Returns a disagreement that all ranks have found, and that leaves them in step.
  /// Anything that it throws leaves them out of step.
  [[nodiscard]] std::optional<Fault> run(const Request& request);

 private:
  [[nodiscard]] ConstBytes data_to_carry(const Request& request, std::size_t bytes);
  void take_carried(const Request& request, const Summary& summary, const Arithmetic& arithmetic);
  [[nodiscard]] Fault describe_disagreement(const Agreement& agreement) const;

  void begin_ring(const Arithmetic* arithmetic = nullptr);
  [[nodiscard]] Rank rank_before(std::uint32_t steps) const;
  void broadcast(const Request& request);
  void reduce(const Request& request, const Arithmetic& arithmetic);
  void allgather(const Request& request);
  void reduce_scatter(const Request& request, const Arithmetic& arithmetic);
  void alltoall(const Request& request);
  void pass_message(const Request& request);

  Fabric fabric_;
  Flow flow_{fabric_.waiter()};
  Opening opening_{fabric_, flow_};
  std::vector<std::byte> scratch_;
};

}  // namespace trun::worker
