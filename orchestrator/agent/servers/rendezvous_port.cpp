#include "orchestrator/agent/servers/rendezvous_port.hpp"

#include <utility>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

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
      start_(start),
      send_(std::move(send)),
      batch_timer_(loop),
      listener_(loop, listen_on_loopback(), start.ranks.size(),
                [this](std::string_view message, auto& caller) { admit(message, caller); }) {}

std::string RendezvousPort::address() const {
  return Endpoint{loopback_address, listener_.port()}.text();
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
  } else if (!start_.has(hello->rank)) {
    refusal = formatted("RANK is {}, but this host has ranks {} to {}", hello->rank,
                        start_.first_rank, start_.first_rank + start_.ranks.size() - 1);
  }
  if (!refusal.empty()) {
    tell(*caller, CallResult{CallStatus::refused, refusal});
    return;
  }
  const ClientId id = ++last_client_;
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
      if (Clock::now() < next_progress_) return;  // One rank's report speaks for the host.
      next_progress_ = Clock::now() + 100ms;
    }
    if (report->position.group != 0) client.group = report->position.group;
    if (report->kind == Report::Kind::closed) client.group = 0;
    send_(RankReport{client.rank, std::move(*report)});
    return;
  }
  if (const auto* order = std::get_if<PoolOrder>(&decoded);
      order != nullptr && start_.role_of(client.rank).controls_respawns) {
    client.drives_pool = true;
    send_(*order);
    return;
  }
  if (const auto* counts = std::get_if<PoolCounts>(&decoded);
      counts != nullptr && start_.role_of(client.rank).controls_respawns) {
    send_(*counts);
    return;
  }
  Call* call = std::get_if<Call>(&decoded);
  if (call == nullptr || client.calling || call->payload.size() > payload_bytes_max ||
      call->signature.name.size() > collective_name_bytes_max ||
      (call->signature.collective > Collective::consensus &&
       call->signature.collective != Collective::checkpoint)) {
    throw ProtocolError("a call that the protocol does not allow");
  }
  client.group = call->position.group;
  enqueue(id, std::move(*call));
}

void RendezvousPort::call_for(Rank rank, Call call, OnAnswer on_answer) {
  const ClientId id = ++last_client_;
  clients_[id] = {.channel = nullptr, .rank = rank, .on_answer = std::move(on_answer)};
  enqueue(id, std::move(call));
}

void RendezvousPort::enqueue(ClientId id, Call call) {
  Client& client = clients_.at(id);
  client.calling = true;
  calls_.add(id, client.rank, std::move(call), Clock::now());
  schedule_batch();
}

void RendezvousPort::forget(ClientId id) {
  Client client = std::move(clients_.extract(id).mapped());
  loop_.retire(std::move(client.channel));
  if (client.group != 0) {
    send_(RankReport{client.rank, {.kind = Report::Kind::vanished, .position = {client.group}}});
  }
  calls_.remove(id, client.rank, Clock::now());
  schedule_batch();
}

void RendezvousPort::schedule_batch() {
  if (calls_.batch_due() == Instant::max()) {
    batch_timer_.cancel();
  } else if (!batch_timer_.pending()) {
    batch_timer_.start(elapsed(Clock::now(), calls_.batch_due()), [this] { calls_.send_batch(); });
  }
}

void RendezvousPort::hold(ReleasePayloads payloads) {
  payloads_ = share(encode_variant(ToRank(std::move(payloads.payloads))));
}

void RendezvousPort::release(const Release& release) {
  const SharedBytes payloads = std::move(payloads_);
  for (const ClientId id : calls_.release(release.tickets, Clock::now())) {
    Client& client = clients_.at(id);
    if (client.channel) {
      if (payloads) client.channel->send(Lane::control, payloads);
      tell(*client.channel, release.result);
      client.calling = false;
    } else {
      clients_.extract(id).mapped().on_answer(release.result, payloads);
    }
  }
  schedule_batch();
}

void RendezvousPort::sound(const RankAlarm& alarm) {
  std::map<Rank, std::uint64_t> serials;
  for (const Ticket& wait : alarm.waits) serials[wait.rank] = wait.serial;
  for (const auto& [id, client] : clients_) {
    if (!client.channel || client.group != alarm.group || !serials.contains(client.rank)) continue;
    tell(*client.channel, Alarm{serials[client.rank], alarm.result});
  }
}

void RendezvousPort::tell_driver(const PoolNews& news) {
  for (const auto& [id, client] : clients_) {
    if (client.drives_pool) tell(*client.channel, news);
  }
}

}  // namespace trun
