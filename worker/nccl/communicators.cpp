#include "worker/nccl/communicators.hpp"

#include <algorithm>

#include "worker/nccl/polling.hpp"

namespace trun::worker {
namespace {

// With NCCL_COMM_BLOCKING=1, a call stays inside NCCL until an abort from another thread ends it.
constexpr Duration call_exit_wait = 1s;

static_assert(static_cast<int>(ncclBfloat16) == TRUN_BFLOAT16 &&
              static_cast<int>(ncclAvg) == TRUN_AVG);

/// In a route's own communicator, the sender comes first.
int number_in_route(Route route, Rank rank) { return rank == route.from ? 0 : 1; }

}  // namespace

Communicators::Communicators(const NcclOnGpu& gpu, Rank rank, std::uint32_t world_size)
    : gpu_(gpu), nccl_(gpu.nccl), rank_(rank), world_size_(world_size) {}

void Communicators::connect(const std::map<Members, std::string>& ids, const Look& look) {
  std::map<Members, CommunicatorStart> starts;
  for (const auto& [route, id] : ids) {
    const int rank = route ? number_in_route(*route, rank_) : static_cast<int>(rank_);
    const int ranks =
        route ? number_in_route(*route, route->to) + 1 : static_cast<int>(world_size_);
    starts.try_emplace(route, gpu_, id, rank, ranks);
  }
  for (auto& [members, start] : starts) {
    poll_until([&start = start] { return start.is_ready(); }, look);
    const std::scoped_lock lock(in_use_);
    throw_if_ended();
    by_members_.emplace(members, start.take());
  }
}

bool Communicators::connects(const Members& members) const {
  return by_members_.contains(std::nullopt) || by_members_.contains(members);
}

void Communicators::enqueue(const BufferCall& request, const Look& look) {
  const std::scoped_lock lock(in_use_);
  throw_if_ended();
  try {
    if (request.operation.kind < OperationKind::alltoall) {
      enqueue_collective(request);
    } else {
      enqueue_messages(request);
    }
    poll_until([this] { return are_idle(); }, look);
  } catch (const Error&) {
    throw_if_ended();  // NCCL's own error then only follows from the abort.
    throw;
  }
}

void Communicators::enqueue_collective(const BufferCall& request) const {
  const Operation& operation = request.operation;
  const std::byte* const input = request.input;
  std::byte* const output = request.output;
  auto* const stream = static_cast<cudaStream_t>(request.stream);
  const auto type = static_cast<ncclDataType_t>(operation.type);
  const auto op = static_cast<ncclRedOp_t>(operation.op);
  const auto root = static_cast<int>(operation.root);
  const std::size_t count = operation.count;
  ncclComm_t all = of_all_ranks();
  switch (operation.kind) {
    case OperationKind::allreduce:
      return nccl_.check(nccl_.allreduce(input, output, count, type, op, all, stream));
    case OperationKind::broadcast:
      return nccl_.check(nccl_.broadcast(input != nullptr ? input : output, output, count, type,
                                         root, all, stream));
    case OperationKind::reduce:
      return nccl_.check(nccl_.reduce(input, output, count, type, op, root, all, stream));
    case OperationKind::allgather:
      return nccl_.check(nccl_.allgather(input, output, count, type, all, stream));
    default:
      return nccl_.check(nccl_.reduce_scatter(input, output, count, type, op, all, stream));
  }
}

void Communicators::enqueue_messages(const BufferCall& request) const {
  const Operation& operation = request.operation;
  auto* const stream = static_cast<cudaStream_t>(request.stream);
  const auto type = static_cast<ncclDataType_t>(operation.type);
  ncclResult_t result = ncclSuccess;
  const auto send = [&](std::size_t offset, Rank to) {
    if (result != ncclSuccess && result != ncclInProgress) return;
    const auto [communicator, peer] = find({rank_, to}, to);
    result = nccl_.send(request.input + offset, operation.count, type, peer, communicator, stream);
  };
  const auto recv = [&](std::size_t offset, Rank from) {
    if (result != ncclSuccess && result != ncclInProgress) return;
    const auto [communicator, peer] = find({from, rank_}, from);
    result = nccl_.recv(request.output + offset, operation.count, type, peer, communicator, stream);
  };
  nccl_.check(nccl_.group_start());
  if (operation.sends()) send(0, request.to);
  if (operation.receives()) recv(0, request.from);
  for (Rank peer{}; operation.kind == OperationKind::alltoall && peer < world_size_; ++peer) {
    send(operation.bytes() * peer, peer);
    recv(operation.bytes() * peer, peer);
  }
  // The group is ended even after an error, or the thread's next use of NCCL would join it.
  const ncclResult_t ended = nccl_.group_end();
  nccl_.check(result);
  nccl_.check(ended);
}

std::pair<ncclComm_t, int> Communicators::find(Route route, Rank peer) const {
  // A route keeps its own communicator for good, so that its messages stay in order.
  const auto own = by_members_.find(route);
  if (own != by_members_.end()) return {own->second, number_in_route(route, peer)};
  return {of_all_ranks(), static_cast<int>(peer)};
}

bool Communicators::are_idle() const {
  throw_if_ended();
  return std::ranges::all_of(by_members_,
                             [this](const auto& entry) { return nccl_.is_idle(entry.second); });
}

void Communicators::check_for_errors() {
  throw_if_ended();
  const std::unique_lock lock(in_use_, std::try_to_lock);
  if (lock) static_cast<void>(are_idle());
}

void Communicators::throw_if_ended() const {
  if (has_cause_) throw Error(cause_);
}

std::vector<ncclComm_t> Communicators::end(const Error& cause) {
  if (is_ending_.test_and_set()) return {};
  cause_ = cause;
  has_cause_ = true;
  // ThreadSanitizer in GCC 12 follows a timed lock only on the system clock.
  const std::unique_lock lock(in_use_, std::chrono::system_clock::now() + call_exit_wait);
  std::vector<ncclComm_t> all;
  all.reserve(by_members_.size());
  for (const auto& [members, communicator] : by_members_) all.push_back(communicator);
  return all;
}

void Communicators::close() noexcept {
  close_communicators(gpu_,
                      end(UsageError("NCCL has been closed, because the process is exiting")));
}

void Communicators::abort(const Error& cause) noexcept { abort_communicators(gpu_, end(cause)); }

}  // namespace trun::worker
