// What every benchmark needs on a rank: its Worker, its settings and its memory.
#pragma once

#include "worker/bench/memory.hpp"
#include "worker/bench/settings.hpp"
#include "worker/include/trun/trun.h"

namespace trun::bench {

/// A call of the library failed; trun_error_message says how.
struct CallFailed {
  trun_status status;
};

inline void check(trun_status status) {
  if (status != TRUN_OK) throw CallFailed{status};
}

inline constexpr trun_call_options on_host{sizeof on_host,   0,       nullptr,
                                           TRUN_MEMORY_HOST, nullptr, 0};
inline constexpr trun_call_options queued_on_gpu{sizeof on_host,  0,       nullptr,
                                                 TRUN_MEMORY_GPU, nullptr, 1};

/// What the ranks of a benchmark have in common.
struct Session {
  const BenchSettings& settings;
  trun_worker* worker;
  Memory& memory;
  trun_call_options options;           ///< These are for calls on buffers in `memory`.
  std::vector<std::string> hosts{};    ///< The index is the rank.
  std::vector<std::string> devices{};  ///< The index is the rank.

  [[nodiscard]] int rank() const { return trun_rank(worker); }
  [[nodiscard]] int ranks() const { return trun_world_size(worker); }
  [[nodiscard]] std::string backend() const { return trun_backend_name(worker); }
  [[nodiscard]] bool on_gpu() const { return options.memory == TRUN_MEMORY_GPU; }

  /// Calls on a GPU are only queued, and this waits for them.
  void synchronize() const { check(trun_synchronize(worker, nullptr)); }
  /// Combines numbers over all ranks, which also lines the ranks up.
  void combine(std::span<double> values, trun_op op) const;
  [[nodiscard]] double combined(double value, trun_op op) const;
  /// Only rank 0's text is shown.
  void print(std::string_view text) const;
};

/// These two return the number of wrong elements over all ranks.
[[nodiscard]] std::uint64_t run_sweep(const Session& session);
[[nodiscard]] std::uint64_t run_pairs(const Session& session);

[[nodiscard]] std::string json_string(std::string_view text);

}  // namespace trun::bench
