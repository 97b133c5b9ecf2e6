#include "orchestrator/agent/servers/call_queue.hpp"

#include <algorithm>
#include <utility>

namespace trun {
namespace {

// A batch that some rank is late for goes without it, so that the launcher knows who is missing.
constexpr Duration batch_delay = 20ms;
constexpr std::size_t batch_bytes_max = std::size_t{1} << 20;

}  // namespace

CallQueue::CallQueue(const Start& start, SendToLauncher send)
    : first_rank_(start.first_rank),
      share_bytes_(payload_bytes_max / start.world_size),
      send_(std::move(send)),
      ranks_(start.ranks.size()),
      last_serial_(std::uint64_t{start.attempt} << 44) {}

void CallQueue::add(Caller caller, Rank rank, Call call, Instant now) {
  RankCalls& calls = calls_of(rank);
  calls.entries.push_back({caller, std::move(call)});
  if (calls.entries.size() == 1) pass_on_next(rank, now);
}

void CallQueue::remove(Caller caller, Rank rank, Instant now) {
  RankCalls& calls = calls_of(rank);
  const bool was_passed_on = !calls.entries.empty() && calls.entries.front().caller == caller;
  std::erase_if(calls.entries, [caller](const Entry& entry) { return entry.caller == caller; });
  if (!was_passed_on) return;
  --ranks_calling_;
  send_batch();
  send_(Withdrawal{{rank, calls.serial}});
  pass_on_next(rank, now);
}

bool CallQueue::is_open(const Ticket& ticket) const {
  // The host may have had other ranks in an earlier attempt, and the caller may have left.
  if (ticket.rank < first_rank_ || ticket.rank - first_rank_ >= ranks_.size()) return false;
  const RankCalls& calls = ranks_[ticket.rank - first_rank_];
  return !calls.entries.empty() && calls.serial == ticket.serial;
}

void CallQueue::send_payloads(const std::vector<Ticket>& tickets) {
  for (const Ticket& ticket : tickets) {
    if (!is_open(ticket)) continue;
    send_(FetchedPayload{ticket, std::move(calls_of(ticket.rank).entries.front().call.payload)});
  }
}

std::vector<CallQueue::Caller> CallQueue::release(const std::vector<Ticket>& tickets, Instant now) {
  std::vector<Caller> callers;
  std::vector<Rank> answered;
  for (const Ticket& ticket : tickets) {
    if (!is_open(ticket)) continue;
    RankCalls& calls = calls_of(ticket.rank);
    callers.push_back(calls.entries.front().caller);
    answered.push_back(ticket.rank);
    calls.entries.pop_front();
    --ranks_calling_;
  }
  for (const Rank rank : answered) pass_on_next(rank, now);
  return callers;
}

void CallQueue::pass_on_next(Rank rank, Instant now) {
  RankCalls& calls = calls_of(rank);
  if (calls.entries.empty()) return;
  calls.serial = ++last_serial_;
  Call& call = calls.entries.front().call;
  Arrival arrival{{rank, calls.serial}, {call.signature, call.timeout, "", call.position}};
  // A broadcast has one payload, whose size was checked when it came.
  const bool is_the_only_payload =
      call.signature.collective == Collective::broadcast && call.signature.root == rank;
  if (call.payload.size() <= share_bytes_ || is_the_only_payload) {
    arrival.call.payload = std::move(call.payload);
  } else {
    arrival.withheld_bytes = call.payload.size();
  }
  batch_bytes_ += arrival.call.payload.size() + call.signature.name.size();
  batch_.arrivals.push_back(std::move(arrival));
  batch_due_ = std::min(batch_due_, now + batch_delay);
  ++ranks_calling_;
  if (ranks_calling_ == ranks_.size() || batch_bytes_ >= batch_bytes_max) send_batch();
}

void CallQueue::send_batch() {
  batch_due_ = Instant::max();
  batch_bytes_ = 0;
  if (!batch_.arrivals.empty()) send_(std::exchange(batch_, {}));
}

}  // namespace trun
