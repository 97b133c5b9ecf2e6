#pragma once

#include <array>

#include "transport/wire.hpp"

namespace trun::bench {

/// Carries the encoded settings, in hexadecimal, from `trun bench` to its ranks.
inline constexpr const char* settings_variable = "TRUN_BENCH";
/// The ranks' program for GPUs, which trun unpacks onto their PATH.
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
/// nccl-tests' names, by trun_type.
inline constexpr std::array<std::string_view, 10> type_labels{
    "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float", "double", "bfloat16"};

struct Settings {
  Test test = Test::allreduce;
  std::vector<std::uint64_t> sizes{};
  std::vector<std::uint8_t> types{};
  std::vector<std::uint8_t> ops{};
  std::uint32_t root = 0;
  std::uint32_t iterations = 0;  ///< Zero: as many as fill a moment.
  std::uint32_t warm_ups = 1;
  std::uint32_t checks = 1;
  std::uint8_t backend = 0;
  bool pairs = false;
  bool json = false;
  TRUN_FIELDS(test, sizes, types, ops, root, iterations, warm_ups, checks, backend, pairs, json)
};

}  // namespace trun::bench
