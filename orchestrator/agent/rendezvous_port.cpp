#include "orchestrator/agent/rendezvous_port.hpp"

#include <utility>

#include "transport/secret.hpp"
#include "transport/tcp.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// A batch that some rank is late for goes without it, so that the launcher knows who is missing.
constexpr Duration batch_delay = 20ms;
constexpr std::size_t batch_bytes_max = std::size_t{1} << 20;

Descriptor listen_on_loopback() {
  Descriptor listener = listen_on(loopback_address);
  if (!listener) throw_errno("cannot listen on 127.0.0.1");
  return listener;
}

void tell(Channel& channel, const ToRank& message) {
  channel.send(Lane::control, share(encode_variant(message)));
}

}  // namespace

RendezvousPort::RendezvousPort(EventLoop& loop, std::string token, const Start& start,
                               SendToLauncher send)
    : loop_(loop),
      token_(std::move(token)),
      first_rank_(start.first_rank),
      is_pool_(start.is_pool),
      send_(std::move(send)),
      ranks_(start.rank_variables.size()),
      counter_(std::uint64_t{start.attempt} << 44),
      batch_timer_(loop),
      doorway_(loop, listen_on_loopback(), ranks_.size(),
               [this](std::string_view message, auto& caller) { admit(message, caller); }) {}

std::string RendezvousPort::address() const {
  return Endpoint{loopback_address, doorway_.port()}.text();
}

void RendezvousPort::admit(std::string_view message, std::unique_ptr<Channel>& caller) {
  const auto decoded = decode_variant<FromRank>(message);
  const auto* hello = std::get_if<RankHello>(&decoded);
  if (hello == nullptr) return;
  std::string refusal;
  if (!secrets_equal(hello->token, token_)) {
    refusal = "TRUN_TOKEN is not that of the job at TRUN_RENDEZVOUS";
  } else if (hello->version > rank_protocol_version) {
    refusal = formatted(
        "this program speaks version {} of the rank protocol, and the launcher only "
        "{}; upgrade trun",
        hello->version, rank_protocol_version);
  } else if (!is_here(hello->rank)) {
    refusal = formatted("RANK is {}, but this host has ranks {} to {}", hello->rank, first_rank_,
                        first_rank_ + ranks_.size() - 1);
  }
  if (!refusal.empty()) {
    tell(*caller, Verdict{CallStatus::refused, refusal});
    return;
  }
  const ClientId id = ++counter_;
  caller->set_limit(message_bytes_max);
  caller->set_handlers({.on_message = [this, id](std::string_view next) { receive(id, next); },
                        .on_end = [this, id](const std::string&) { forget(id); }});
  clients_[id] = {.channel = std::move(caller), .rank = hello->rank};
}

void RendezvousPort::receive(ClientId id, std::string_view message) {
  Client& client = clients_.at(id);
  auto decoded = decode_variant<FromRank>(message);
  if (Report* report = std::get_if<Report>(&decoded)) {
    if (message.size() > report_bytes_max) throw ProtocolError("a report is too long");
    if (report->kind == Report::Kind::progress) {
      if (Clock::now() < next_progress_) return;  // One rank's speaks for the host.
      next_progress_ = Clock::now() + 100ms;
    }
    if (report->kind == Report::Kind::closed) client.group = 0;
    send_(RankReport{client.rank, std::move(*report)});
    return;
  }
  if (const auto* order = std::get_if<PoolOrder>(&decoded);
      order != nullptr && is_pool_ && client.rank == 0) {
    client.drives_pool = true;
    send_(*order);
    return;
  }
  if (const auto* counts = std::get_if<PoolCounts>(&decoded);
      counts != nullptr && is_pool_ && client.rank == 0) {
    send_(*counts);
    return;
  }
  Call* call = std::get_if<Call>(&decoded);
  if (call == nullptr || client.calling || call->payload.size() > payload_bytes_max ||
      call->signature.name.size() > collective_name_bytes_max ||
      call->signature.collective > Collective::consensus) {
    throw ProtocolError("a call that the protocol does not allow");
  }
  client.group = call->position.group;
  enqueue(id, std::move(*call));
}

void RendezvousPort::call_for(Rank rank, Call call, OnAnswer on_answer) {
  const ClientId id = ++counter_;
  clients_[id] = {.channel = nullptr, .rank = rank, .on_answer = std::move(on_answer)};
  enqueue(id, std::move(call));
}

void RendezvousPort::enqueue(ClientId id, Call call) {
  Client& client = clients_.at(id);
  client.call = std::move(call);
  client.calling = true;
  RankCalls& calls = calls_of(client.rank);
  calls.clients.push_back(id);
  if (calls.clients.size() == 1) pass_on_next(client.rank);
}

void RendezvousPort::forget(ClientId id) {
  Client client = std::move(clients_.extract(id).mapped());
  loop_.retire(std::move(client.channel));
  if (client.group != 0) {
    send_(RankReport{client.rank, {.kind = Report::Kind::vanished, .position = {client.group}}});
  }
  RankCalls& calls = calls_of(client.rank);
  const bool passed_on = !calls.clients.empty() && calls.clients.front() == id;
  std::erase(calls.clients, id);
  if (!passed_on) return;
  --ranks_calling_;
  send_batch();
  send_(Withdrawal{{client.rank, calls.serial}});
  pass_on_next(client.rank);
}

void RendezvousPort::pass_on_next(Rank rank) {
  RankCalls& calls = calls_of(rank);
  calls.serial = 0;
  if (calls.clients.empty()) return;
  calls.serial = ++counter_;
  Call call = std::exchange(clients_.at(calls.clients.front()).call, std::nullopt).value();
  batch_bytes_ += call.payload.size() + call.signature.name.size();
  batch_.arrivals.push_back({{rank, calls.serial}, std::move(call)});
  if (++ranks_calling_ == ranks_.size() || batch_bytes_ >= batch_bytes_max) {
    send_batch();
  } else if (!batch_timer_.pending()) {
    batch_timer_.start(batch_delay, [this] { send_batch(); });
  }
}

void RendezvousPort::send_batch() {
  batch_timer_.cancel();
  batch_bytes_ = 0;
  if (!batch_.arrivals.empty()) send_(std::exchange(batch_, {}));
}

void RendezvousPort::hold(ReleasePayloads payloads) {
  payloads_ = share(encode_variant(ToRank(std::move(payloads.payloads))));
}

void RendezvousPort::release(const Release& release) {
  const SharedBytes payloads = std::move(payloads_);
  std::vector<Rank> answered;
  for (const Ticket& ticket : release.tickets) {
    if (!is_here(ticket.rank)) continue;  // A late answer, from when the host had other ranks.
    RankCalls& calls = calls_of(ticket.rank);
    if (calls.serial != ticket.serial) continue;  // The caller has left.
    Client& client = clients_.at(calls.clients.front());
    if (client.channel) {
      if (payloads) client.channel->send(Lane::control, payloads);
      tell(*client.channel, release.verdict);
      client.calling = false;
    } else {
      clients_.extract(calls.clients.front()).mapped().on_answer(release.verdict, payloads);
    }
    calls.clients.pop_front();
    --ranks_calling_;
    answered.push_back(ticket.rank);
  }
  for (const Rank rank : answered) pass_on_next(rank);
}

void RendezvousPort::sound(const RankAlarm& alarm) {
  for (const auto& [id, client] : clients_) {
    if (!client.channel || client.rank != alarm.rank || client.group != alarm.group) continue;
    tell(*client.channel, alarm.alarm);
  }
}

void RendezvousPort::tell_driver(const PoolNews& news) {
  for (const auto& [id, client] : clients_) {
    if (client.drives_pool) tell(*client.channel, news);
  }
}

}  // namespace trun
