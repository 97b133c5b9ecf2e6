// What `trun bench` tells its ranks.
#pragma once

#include <array>

#include "transport/protocol/wire.hpp"

namespace trun::bench {

/// This variable carries the encoded settings, in hexadecimal, from `trun bench` to its ranks.
inline constexpr const char* settings_variable = "TRUN_BENCH";
/// This is the ranks' program for GPUs, which trun unpacks onto their PATH.
inline constexpr const char* gpu_program = "trun-bench-nccl";

enum class Test : std::uint8_t {
  allreduce,
  allgather,
  reducescatter,
  broadcast,
  reduce,
  alltoall,
  sendrecv,
  barrier
};
inline constexpr std::array<std::string_view, 8> test_names{
    "allreduce", "allgather", "reducescatter", "broadcast",
    "reduce",    "alltoall",  "sendrecv",      "barrier"};
/// These are nccl-tests' names, in the order of trun_type.
inline constexpr std::array<std::string_view, 10> type_labels{
    "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float", "double", "bfloat16"};

struct BenchSettings {
  Test test = Test::allreduce;
  std::vector<std::uint64_t> sizes{};
  std::vector<std::uint64_t> gpu_sizes{};  ///< On GPUs, a rank takes these for `sizes`.
  std::vector<std::uint8_t> types{};
  std::vector<std::uint8_t> ops{};
  std::uint32_t root = 0;
  std::uint32_t iterations = 0;  ///< Zero leaves the choice to the ranks.
  std::uint32_t warm_ups = 1;
  std::uint32_t checks = 1;
  std::uint8_t backend = 0;
  bool pairs = false;
  bool json = false;
  TRUN_FIELDS(test, sizes, gpu_sizes, types, ops, root, iterations, warm_ups, checks, backend,
              pairs, json)
};

}  // namespace trun::bench
