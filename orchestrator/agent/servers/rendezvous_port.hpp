// The port on loopback at which a host's ranks reach the rendezvous.
#pragma once

#include "orchestrator/agent/servers/call_queue.hpp"
#include "transport/protocol/authenticating_listener.hpp"

namespace trun {

/// Admits ranks, passes their calls and reports to the launcher, and hands back the answers.
class RendezvousPort {
 public:
  RendezvousPort(EventLoop& loop, std::string token, const Start& start, SendToLauncher send);

  /// Returns the value of TRUN_RENDEZVOUS.
  [[nodiscard]] std::string address() const;

  void fetch(const FetchPayloads& fetch) { calls_.send_payloads(fetch.tickets); }
  void hold(ReleasePayloads payloads);
  void release(const Release& release);
  void sound(const RankAlarm& alarm);
  void tell_driver(const PoolNews& news);
  using OnAnswer = std::function<void(const CallResult&, const SharedBytes& payloads)>;
  /// Makes a call on a rank's behalf. The payloads come as an encoded ToRank, one for all ranks.
  void call_for(Rank rank, Call call, OnAnswer on_answer);
  /// Nothing goes to the launcher after this.
  void close() {
    send_ = [](const FromAgent&) {};
  }

 private:
  using ClientId = CallQueue::Caller;
  struct Client {
    std::unique_ptr<Channel> channel;
    Rank rank{};
    bool calling = false;
    bool drives_pool = false;
    std::uint64_t group = 0;  ///< This is the group of its Worker, while that is open.
    OnAnswer on_answer{};     ///< A client without a channel has this.
  };

  void admit(std::string_view message, std::unique_ptr<Channel>& caller);
  void receive(ClientId id, std::string_view message);
  void forget(ClientId id);
  void enqueue(ClientId id, Call call);
  void schedule_batch();

  EventLoop& loop_;
  std::string token_;
  const Start& start_;
  SendToLauncher send_;
  CallQueue calls_{start_, [this](const FromAgent& message) { send_(message); }};
  std::map<ClientId, Client> clients_;
  ClientId last_client_ = 0;
  Instant next_progress_;
  Timer batch_timer_;
  SharedBytes payloads_;
  AuthenticatingListener listener_;
};

}  // namespace trun
