// Describes a call on buffers, such as an allreduce or a send.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "transport/protocol/rank_messages.hpp"
#include "worker/include/trun/trun.h"
#include "worker/links/link.hpp"

namespace trun::worker {

inline constexpr std::array<std::string_view, 10> type_names{
    "int8",   "uint8",   "int32",   "uint32",  "int64",
    "uint64", "float16", "float32", "float64", "bfloat16"};
inline constexpr std::array<std::uint8_t, 10> type_bytes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
inline constexpr std::array<std::string_view, 5> op_names{"sum", "prod", "max", "min", "avg"};

/// What ranks must agree on in a call on buffers. It travels as it lies in memory.
struct Operation {
  OperationKind kind = OperationKind::allreduce;
  std::uint8_t type = 0;
  std::uint8_t op = 0;
  bool on_gpu = false;
  Rank root{};
  std::uint64_t count = 0;

  [[nodiscard]] std::size_t element_bytes() const { return type_bytes[type]; }
  /// Returns the size of the buffer, or of one rank's part if it has parts.
  [[nodiscard]] std::size_t bytes() const { return count * element_bytes(); }
  [[nodiscard]] bool is_message() const { return kind >= OperationKind::send; }
  [[nodiscard]] bool sends() const {
    return kind == OperationKind::send || kind == OperationKind::sendrecv;
  }
  [[nodiscard]] bool receives() const {
    return kind == OperationKind::recv || kind == OperationKind::sendrecv;
  }
  bool operator==(const Operation&) const = default;
};
static_assert(std::has_unique_object_representations_v<Operation>);

/// One rank's call.
struct BufferCall {
  Operation operation;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  Rank to{};
  Rank from{};
  void* stream = nullptr;
  void* output_stream = nullptr;  ///< This is null unless the output is in use on another stream.
};

/// Returns a text like "allreduce (sum) of 1024 float32" or "send of 3 int8 to rank 2".
[[nodiscard]] std::string describe(const BufferCall& request);

}  // namespace trun::worker
