#include "worker/cpu/cpu_backend.hpp"

#include <cstring>

#include "base/text.hpp"
#include "worker/cpu/large_allreduce.hpp"

namespace trun::worker {
namespace {

// Partial results that have no place in the caller's buffers get this much, whatever the message's
// size.
constexpr std::size_t scratch_bytes = std::size_t{1} << 20;

void copy_unless_in_place(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (to != from && bytes > 0) std::memcpy(to, from, bytes);
}

bool only_moves(OperationKind kind) {
  return kind == OperationKind::broadcast || kind == OperationKind::allgather;
}

}  // namespace

std::optional<Error> CpuBackend::run(const BufferCall& request) {
  const Operation& operation = request.operation;
  const OperationKind kind = operation.kind;
  if (operation.is_message() && (request.to != fabric_.rank() || !operation.sends())) {
    pass_message(request);
    return std::nullopt;
  }
  if (fabric_.size() == 1 || operation.is_message()) {
    if (!operation.on_gpu) copy_unless_in_place(request.output, request.input, operation.bytes());
    return std::nullopt;
  }

  // Data that is only moved can travel as a reduction too. Each rank fills in its own part and
  // leaves zeros elsewhere, so the maximum of each byte is the whole data.
  const Arithmetic arithmetic(only_moves(kind) ? Operation{.type = TRUN_UINT8, .op = TRUN_MAX}
                                               : operation);
  const bool has_parts = kind == OperationKind::allgather || kind == OperationKind::reduce_scatter;
  const std::size_t bytes = operation.bytes() * (has_parts ? fabric_.size() : 1);
  const bool has_data = !operation.on_gpu && bytes > 0;
  const bool carried = has_data && handshake_.carries(kind, bytes);
  const Summary& summary =
      handshake_.run(operation, carried ? data_to_carry(request, bytes) : ConstBytes{}, arithmetic);
  if (!summary.agreement.holds()) return describe_disagreement(summary.agreement);
  fabric_.waiter().note_all_entered();
  if (!has_data) return std::nullopt;

  if (carried) {
    take_carried(request, summary, arithmetic);
  } else if (kind == OperationKind::allreduce) {
    large_allreduce(fabric_, flow_, request);
  } else if (kind == OperationKind::broadcast) {
    broadcast(request);
  } else if (kind == OperationKind::reduce) {
    reduce(request, arithmetic);
  } else if (kind == OperationKind::allgather) {
    allgather(request);
  } else if (kind == OperationKind::reduce_scatter) {
    reduce_scatter(request, arithmetic);
  } else {
    alltoall(request);
  }
  return std::nullopt;
}

ConstBytes CpuBackend::data_to_carry(const BufferCall& request, std::size_t bytes) {
  const Operation& operation = request.operation;
  if (operation.kind != OperationKind::allgather && request.input != nullptr)
    return {request.input, bytes};
  scratch_.resize(std::max(scratch_.size(), bytes));
  std::memset(scratch_.data(), 0, bytes);
  if (request.input != nullptr) {
    std::memcpy(&scratch_[operation.bytes() * fabric_.rank()], request.input, operation.bytes());
  }
  return {scratch_.data(), bytes};
}

void CpuBackend::take_carried(const BufferCall& request, const Summary& summary,
                              const Arithmetic& arithmetic) {
  if (request.output == nullptr) return;
  ConstBytes result(summary.data.data(), summary.bytes);
  if (const std::size_t part = request.operation.bytes();
      request.operation.kind == OperationKind::reduce_scatter) {
    result = result.subspan(part * fabric_.rank(), part);
  }
  // A broadcast's root may have given memory that is not to be written.
  if (request.operation.kind == OperationKind::broadcast && request.output == request.input) return;
  std::memcpy(request.output, result.data(), result.size());
  arithmetic.finish({request.output, result.size()}, fabric_.size());
}

Error CpuBackend::describe_disagreement(const Agreement& agreement) const {
  auto [most, fewest] = agreement.sides;
  if (fewest.ranks > most.ranks) std::swap(most, fewest);
  const auto called = [this](const Agreement::Side& side) {
    return formatted("{}{} called {}", fabric_.roster().who(side.first),
                     side.ranks > 1 ? " and " + count_of(side.ranks - 1, "other") : "",
                     describe({.operation = side.operation}));
  };
  return {ErrorCode::mismatch,
          formatted("ranks disagree: {}, but {}", called(most), called(fewest)),
          {},
          {fewest.first}};
}

Rank CpuBackend::rank_before(std::uint32_t steps) const {
  return Rank((fabric_.rank() + fabric_.size() - steps) % fabric_.size());
}

/// A host's ranks are consecutive, so the ring enters and leaves each host once.
void CpuBackend::begin_ring(const Arithmetic* arithmetic) {
  flow_.begin(&fabric_.link_to(rank_before(fabric_.size() - 1), Traffic::collective),
              &fabric_.link_from(rank_before(1), Traffic::collective), arithmetic);
}

void CpuBackend::broadcast(const BufferCall& request) {
  const std::size_t bytes = request.operation.bytes();
  const Rank distance = rank_before(request.operation.root);
  begin_ring();
  if (distance == 0) {
    flow_.send({request.input, bytes});
  } else {
    flow_.receive({.target = {request.output, bytes}, .passed_on = distance + 1 < fabric_.size()});
  }
  flow_.finish();
  if (distance == 0) copy_unless_in_place(request.output, request.input, bytes);
}

void CpuBackend::reduce(const BufferCall& request, const Arithmetic& arithmetic) {
  const std::size_t bytes = request.operation.bytes();
  const Rank distance = rank_before(request.operation.root);
  scratch_.resize(std::max(scratch_.size(), scratch_bytes));
  for (std::size_t start = 0; start < bytes; start += scratch_bytes) {
    const std::size_t size = std::min(scratch_bytes, bytes - start);
    const Bytes target(distance == 0 ? request.output + start : scratch_.data(), size);
    begin_ring(&arithmetic);
    if (distance == 1) {
      flow_.send({request.input + start, size});
    } else {
      flow_.receive({.target = target, .own = request.input + start, .passed_on = distance != 0});
    }
    flow_.finish();
    if (distance == 0) arithmetic.finish(target, fabric_.size());
  }
}

void CpuBackend::allgather(const BufferCall& request) {
  const std::size_t part = request.operation.bytes();
  begin_ring();
  flow_.send({request.input, part});
  for (std::uint32_t step = 1; step < fabric_.size(); ++step) {
    flow_.receive({.target = {request.output + part * rank_before(step), part},
                   .passed_on = step + 1 < fabric_.size()});
  }
  flow_.finish();
  copy_unless_in_place(request.output + part * fabric_.rank(), request.input, part);
}

void CpuBackend::reduce_scatter(const BufferCall& request, const Arithmetic& arithmetic) {
  const std::size_t part = request.operation.bytes();
  const std::uint32_t ranks = fabric_.size();
  const std::size_t piece = std::max<std::size_t>(std::bit_floor(scratch_bytes / ranks), 4096);
  scratch_.resize(std::max(scratch_.size(), piece * ranks));
  for (std::size_t start = 0; start < part; start += piece) {
    const std::size_t size = std::min(piece, part - start);
    const auto own = [&](std::uint32_t step) {
      return request.input + part * rank_before(step) + start;
    };
    begin_ring(&arithmetic);
    flow_.send({own(1), size});
    for (std::uint32_t step = 2; step < ranks; ++step) {
      flow_.receive(
          {.target = {&scratch_[piece * step], size}, .own = own(step), .passed_on = true});
    }
    flow_.receive({.target = {request.output + start, size}, .own = own(0)});
    flow_.finish();
    arithmetic.finish({request.output + start, size}, ranks);
  }
}

void CpuBackend::alltoall(const BufferCall& request) {
  const std::size_t part = request.operation.bytes();
  for (std::uint32_t step = 1; step < fabric_.size(); ++step) {
    const Rank to = rank_before(fabric_.size() - step);
    const Rank from = rank_before(step);
    flow_.begin(&fabric_.link_to(to, Traffic::collective),
                &fabric_.link_from(from, Traffic::collective));
    flow_.send({request.input + part * to, part});
    flow_.receive({{request.output + part * from, part}});
    flow_.finish();
  }
  std::memcpy(request.output + part * fabric_.rank(), request.input + part * fabric_.rank(), part);
}

/// A message starts with its sender's operation, which the receiver checks.
void CpuBackend::pass_message(const BufferCall& request) {
  const Operation& operation = request.operation;
  const std::size_t bytes = operation.on_gpu ? 0 : operation.bytes();
  Operation expected = operation;
  expected.kind = OperationKind::send;
  flow_.begin(operation.sends() ? &fabric_.link_to(request.to, Traffic::message) : nullptr,
              operation.receives() ? &fabric_.link_from(request.from, Traffic::message) : nullptr);
  if (operation.sends()) {
    flow_.send(std::as_bytes(std::span(&expected, 1)));
    flow_.send({request.input, bytes});
  }
  if (operation.receives()) {
    Operation sent;
    flow_.receive({std::as_writable_bytes(std::span(&sent, 1))});
    flow_.finish_receiving();
    if (sent != expected) {
      const Roster& roster = fabric_.roster();
      throw Error(
          ErrorCode::mismatch,
          formatted("ranks disagree: {} called {}, but {} called {}", roster.who(request.from),
                    describe({.operation = sent, .to = fabric_.rank()}), roster.who(fabric_.rank()),
                    describe(request)),
          {}, {request.from});
    }
    flow_.receive({{request.output, bytes}});
  }
  flow_.finish();
}

}  // namespace trun::worker
