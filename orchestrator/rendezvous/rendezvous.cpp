#include "orchestrator/rendezvous/rendezvous.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace trun {

std::string describe(const Signature& signature) {
  const std::string name = signature.name.empty() ? "" : " " + quote(signature.name);
  switch (signature.collective) {
    case Collective::barrier:
      return "barrier" + name;
    case Collective::broadcast:
      return formatted("broadcast{} from root {}", name, signature.root);
    case Collective::gather:
      return formatted("gather{} to root {}", name, signature.root);
    case Collective::allgather:
      return "allgather" + name;
    case Collective::join:
      return "Worker()";
    case Collective::consensus:
      return "consensus";
    case Collective::checkpoint:
      return "checkpoint";
    case Collective::pmi:
      return "MPI_Init or MPI_Finalize";
  }
  return "an unknown collective";
}

std::optional<Position> Rendezvous::Waiting::position_of(Rank rank) const {
  const auto caller = std::ranges::lower_bound(callers, rank);
  if (caller == callers.end() || *caller != rank) return std::nullopt;
  return positions[static_cast<std::size_t>(caller - callers.begin())];
}

Rendezvous::Rendezvous(const Plan& plan, Duration timeout) : plan_(plan), timeout_(timeout) {}

Rendezvous::Replies Rendezvous::arrive(Arrival arrival, Instant now) {
  const Rank rank = arrival.ticket.rank;
  const Signature& signature = arrival.call.signature;
  if (round_ && round_->callers[rank]) throw ProtocolError("a rank has two calls at once");
  if (auto result = take_missed(rank, signature)) return {{{arrival.ticket}, std::move(*result)}};

  if (!round_) {
    round_ = std::make_unique<Round>(Round{.signature = signature, .began = now});
    round_->callers.resize(plan_.world_size());
  }
  Round& round = *round_;
  if (arrival.withheld_bytes > payload_bytes_max) throw ProtocolError("a payload is too large");
  round.payload_bytes += arrival.call.payload.size() + arrival.withheld_bytes;
  round.withheld_bytes += arrival.withheld_bytes;
  const auto fault = find_fault(round, rank, signature);
  round.callers[rank] = Caller{arrival.ticket.serial, std::move(arrival.call.payload),
                               arrival.call.position, arrival.withheld_bytes};
  ++round.caller_count;
  if (fault) return fail(*fault);
  if (round.caller_count == plan_.world_size()) return complete_or_fetch();

  const Duration timeout = arrival.call.timeout.value_or(timeout_);
  if (timeout > 0ms && now + timeout < round.deadline) {
    round.deadline = now + timeout;
    round.timeout = timeout;
  }
  return round.caller_count == 1 ? fail_if_awaited_gone() : Replies{};
}

Rendezvous::Replies Rendezvous::complete_or_fetch() {
  if (round_->caller_count < plan_.world_size()) return {};
  if (round_->withheld_bytes == 0) return complete();
  Reply fetch{.tickets = {}, .fetches = true};
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    Caller& caller = round_->callers[rank].value();
    if (caller.withheld_bytes == 0 || caller.is_being_fetched) continue;
    caller.is_being_fetched = true;
    fetch.tickets.push_back({rank, caller.serial});
  }
  return {std::move(fetch)};
}

Rendezvous::Replies Rendezvous::take_payload(FetchedPayload fetched) {
  if (!round_) return {};
  std::optional<Caller>& caller = round_->callers[fetched.ticket.rank];
  if (!caller || caller->serial != fetched.ticket.serial) return {};
  if (!caller->is_being_fetched || fetched.payload.size() != caller->withheld_bytes) {
    throw ProtocolError("a payload that was not asked for");
  }
  caller->payload = std::move(fetched.payload);
  caller->is_being_fetched = false;
  round_->withheld_bytes -= caller->withheld_bytes;
  caller->withheld_bytes = 0;
  return round_->withheld_bytes == 0 ? complete_or_fetch() : Replies{};
}

Rendezvous::Replies Rendezvous::withdraw(const Ticket& ticket) {
  if (!round_) return {};
  std::optional<Caller>& caller = round_->callers[ticket.rank];
  if (!caller || caller->serial != ticket.serial) return {};
  round_->payload_bytes -= caller->payload.size() + caller->withheld_bytes;
  round_->withheld_bytes -= caller->withheld_bytes;
  caller.reset();
  --round_->caller_count;
  if (round_->caller_count == 0) round_.reset();
  return fail_if_awaited_gone();
}

Rendezvous::Replies Rendezvous::rank_exited(Rank rank) {
  exited_.insert(rank);
  return fail_if_awaited_gone();
}

bool Rendezvous::is_overdue(Instant now) const {
  return round_ && now >= round_->deadline && round_->caller_count < plan_.world_size();
}

Rendezvous::Replies Rendezvous::time_out(const std::vector<Rank>& absent) {
  return fail({CallStatus::timeout,
               formatted("{} timed out after {} waiting for {}", describe(round_->signature),
                         format_duration(round_->timeout), plan_.describe(absent)),
               absent});
}

std::optional<Rendezvous::Waiting> Rendezvous::waiting() const {
  if (!round_ || round_->caller_count == plan_.world_size()) return std::nullopt;
  Waiting wait{round_->signature, round_->began};
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    const std::optional<Caller>& caller = round_->callers[rank];
    (caller ? wait.callers : wait.missing).push_back(rank);
    if (caller) wait.positions.push_back(caller->position);
  }
  return wait;
}

std::optional<CallResult> Rendezvous::take_missed(Rank rank, const Signature& signature) {
  const auto entry = missed_.extract(rank);
  if (!entry) return std::nullopt;
  const Missed& missed = *entry.mapped();
  // After a timeout, the late rank may skip that collective, or find the others trying it again.
  const bool moved_on = missed.signature != signature || (round_ && round_->signature == signature);
  if (missed.result.status == CallStatus::timeout && moved_on) return std::nullopt;
  return missed.result;
}

std::optional<CallResult> Rendezvous::find_fault(const Round& round, Rank rank,
                                                 const Signature& signature) const {
  const auto who = [&] { return plan_.describe(std::array{rank}); };
  if (signature.world_size != plan_.world_size()) {
    return CallResult{
        CallStatus::mismatch,
        formatted("ranks disagree on the world size: {} has WORLD_SIZE {} in {}, but the "
                  "job has {}",
                  who(), signature.world_size, describe(signature),
                  count_of(plan_.world_size(), "rank")),
        {rank}};
  }
  if (signature != round.signature) {
    std::vector<Rank> others;
    for (Rank other{}; other < plan_.world_size(); ++other) {
      if (round.callers[other]) others.push_back(other);
    }
    return CallResult{
        CallStatus::mismatch,
        formatted("ranks disagree: {} called {}, but {} called {}", plan_.describe(others),
                  describe(round.signature), who(), describe(signature)),
        {rank}};
  }
  if (signature.root >= plan_.world_size()) {
    return CallResult{
        CallStatus::refused,
        formatted("{}: the job's ranks are 0 to {}", describe(signature), plan_.world_size() - 1),
        {rank}};
  }
  if (round.payload_bytes > payload_bytes_max) {
    return CallResult{CallStatus::refused,
                      formatted("{}: the ranks' data together is over the limit of {}",
                                describe(signature), format_bytes(payload_bytes_max)),
                      {rank}};
  }
  return std::nullopt;
}

Rendezvous::Replies Rendezvous::fail_if_awaited_gone() {
  if (!round_) return {};
  std::vector<Rank> gone;
  std::ranges::copy_if(exited_, std::back_inserter(gone),
                       [this](Rank rank) { return !round_->callers[rank]; });
  if (gone.empty()) return {};
  return fail({CallStatus::peer_gone,
               formatted("{} cannot finish: {} exited without reaching it",
                         describe(round_->signature), plan_.describe(gone)),
               gone});
}

Rendezvous::Replies Rendezvous::fail(const CallResult& result) {
  const std::unique_ptr<Round> round = std::move(round_);
  const auto missed = std::make_shared<const Missed>(Missed{round->signature, result});
  Reply reply{.tickets = {}, .result = result};
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    if (const std::optional<Caller>& caller = round->callers[rank]) {
      reply.tickets.push_back({rank, caller->serial});
    } else {
      missed_[rank] = missed;
    }
  }
  return {std::move(reply)};
}

Rendezvous::Replies Rendezvous::complete() {
  const std::unique_ptr<Round> round = std::move(round_);
  const Collective collective = round->signature.collective;
  Replies replies(2);
  Reply& with_payloads = replies[0];
  Reply& without = replies[1];
  Payloads payloads;
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    Caller& caller = round->callers[rank].value();
    const bool is_root = rank == round->signature.root;
    const bool is_barrier =
        collective == Collective::barrier || collective == Collective::checkpoint;
    const bool gives = collective == Collective::broadcast ? is_root : !is_barrier;
    const bool gets = (collective >= Collective::allgather && !is_barrier) ||
                      collective == (is_root ? Collective::gather : Collective::broadcast);
    if (gives) payloads.items.push_back(std::move(caller.payload));
    (gets ? with_payloads : without).tickets.push_back({rank, caller.serial});
  }
  with_payloads.payloads = std::move(payloads);
  std::erase_if(replies, [](const Reply& reply) { return reply.tickets.empty(); });
  return replies;
}

}  // namespace trun
