#include "worker/core/arguments.hpp"

#include "base/text.hpp"

namespace trun::worker {
namespace {

// This is far past any machine's memory, and far from overflow.
constexpr std::size_t buffer_bytes_max = std::size_t{1} << 46;

}  // namespace

void refuse(const std::string& message) { throw UsageError(message); }

std::uint8_t checked_choice(int number, std::size_t choices, const char* name) {
  if (static_cast<std::size_t>(number) >= choices) {
    refuse(formatted("{} is not a {}; see trun.h", number, name));
  }
  return static_cast<std::uint8_t>(number);
}

std::optional<Duration> checked_timeout(double seconds) {
  if (seconds == 0) return std::nullopt;
  if (!(seconds > 0)) refuse(formatted("the timeout is {}; give it in seconds, above 0", seconds));
  const Duration timeout = duration_of_seconds(seconds);
  return timeout == duration_max ? 0ms : std::max(timeout, 1ms);
}

Rank checked_rank(int rank, const RankIdentity& identity, const char* role) {
  if (static_cast<Rank>(rank) >= identity.world_size) {
    refuse(formatted("the {} is rank {}, but the job's ranks are 0 to {}", role, rank,
                     identity.world_size - 1));
  }
  return static_cast<Rank>(rank);
}

std::string checked_payload(const void* data, std::size_t size) {
  if (size > payload_bytes_max) {
    refuse(formatted("an object of {} is over the limit of {}; send large data as a buffer",
                     format_bytes(size), format_bytes(payload_bytes_max)));
  }
  if (size == 0) return "";
  if (data == nullptr) refuse("the object's data is NULL");
  return {static_cast<const char*>(data), size};
}

void check_buffers(BufferCall& request, const RankIdentity& identity) {
  const Operation& operation = request.operation;
  const OperationKind kind = operation.kind;
  const std::size_t input_parts =
      kind == OperationKind::reduce_scatter || kind == OperationKind::alltoall ? identity.world_size
                                                                               : 1;
  const std::size_t output_parts =
      kind == OperationKind::allgather || kind == OperationKind::alltoall ? identity.world_size : 1;
  if (operation.count > buffer_bytes_max ||
      static_cast<double>(operation.bytes()) *
              static_cast<double>(std::max(input_parts, output_parts)) >
          static_cast<double>(buffer_bytes_max)) {
    refuse(formatted("{} is over the limit of 64 TiB", describe(request)));
  }
  const bool to_self = operation.sends() && request.to == identity.rank;
  const bool from_self = operation.receives() && request.from == identity.rank;
  if (to_self != from_self) refuse(describe(request) + ": a rank cannot wait for itself");

  const bool is_root = operation.root == identity.rank;
  const bool reads = kind != OperationKind::recv && (kind != OperationKind::broadcast || is_root);
  const bool writes = kind != OperationKind::send && (kind != OperationKind::reduce || is_root);
  if (!reads) request.input = nullptr;
  if (!writes) request.output = nullptr;
  const std::size_t part = operation.bytes();
  if (part == 0) return;
  if ((reads && request.input == nullptr) || (writes && request.output == nullptr)) {
    refuse(describe(request) + ": a buffer is NULL");
  }
  if (!reads || !writes) return;

  const auto input = reinterpret_cast<std::uintptr_t>(request.input);
  const auto output = reinterpret_cast<std::uintptr_t>(request.output);
  if (input + part * input_parts <= output || output + part * output_parts <= input) return;
  const std::size_t own = part * identity.rank;
  const bool in_place =
      input + (input_parts > 1 ? own : 0) == output + (output_parts > 1 ? own : 0);
  if (!in_place || kind == OperationKind::alltoall || kind == OperationKind::sendrecv) {
    refuse(describe(request) + ": the input and the output overlap; use separate buffers");
  }
}

}  // namespace trun::worker
