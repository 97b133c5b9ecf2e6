#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "transport/links/link.hpp"
#include "worker/include/trun/trun.h"

namespace trun::worker {

/// A failure on its way to the C ABI.
struct Fault {
  trun_status status;
  std::string message;
  std::vector<Rank> ranks{};

  [[nodiscard]] static Fault of(Verdict verdict);
  /// For the launcher, cut to what a report may hold.
  [[nodiscard]] Verdict verdict() const;
};

enum class Kind : std::uint8_t {
  allreduce,
  broadcast,
  reduce,
  allgather,
  reduce_scatter,
  alltoall,
  send,
  recv,
  sendrecv
};

inline constexpr std::array<std::string_view, 10> type_names{
    "int8",   "uint8",   "int32",   "uint32",  "int64",
    "uint64", "float16", "float32", "float64", "bfloat16"};
inline constexpr std::array<std::uint8_t, 10> type_bytes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
inline constexpr std::array<std::string_view, 5> op_names{"sum", "prod", "max", "min", "avg"};

/// What ranks must agree on in a call on buffers. It travels as it lies in memory.
struct Operation {
  Kind kind = Kind::allreduce;
  std::uint8_t type = 0;
  std::uint8_t op = 0;
  bool on_gpu = false;
  Rank root = 0;
  std::uint64_t count = 0;

  [[nodiscard]] std::size_t element_bytes() const { return type_bytes[type]; }
  /// Of one rank's part, where there are parts.
  [[nodiscard]] std::size_t bytes() const { return count * element_bytes(); }
  [[nodiscard]] bool is_message() const { return kind >= Kind::send; }
  [[nodiscard]] bool sends() const { return kind == Kind::send || kind == Kind::sendrecv; }
  [[nodiscard]] bool receives() const { return kind == Kind::recv || kind == Kind::sendrecv; }
  bool operator==(const Operation&) const = default;
};
static_assert(std::has_unique_object_representations_v<Operation>);

/// One rank's call.
struct Request {
  Operation operation;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  Rank to = 0;
  Rank from = 0;
  void* stream = nullptr;
};

/// "allreduce (sum) of 1024 float32", "send of 3 int8 to rank 2".
[[nodiscard]] std::string describe(const Request& request);

}  // namespace trun::worker
