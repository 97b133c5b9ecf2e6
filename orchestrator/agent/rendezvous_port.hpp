#pragma once

#include <deque>

#include "orchestrator/agent/send_to_launcher.hpp"
#include "transport/doorway.hpp"

namespace trun {

/// Where a host's ranks reach the rendezvous, on loopback. It passes their calls to the launcher in
/// batches, so that a barrier costs one message for each host, and hands back the answers.
class RendezvousPort {
 public:
  RendezvousPort(EventLoop& loop, std::string token, const Start& start, SendToLauncher send);

  /// For TRUN_RENDEZVOUS.
  [[nodiscard]] std::string address() const;

  void hold(ReleasePayloads payloads);
  void release(const Release& release);
  void sound(const RankAlarm& alarm);
  void tell_driver(const PoolNews& news);
  using OnAnswer = std::function<void(const Verdict&, const SharedBytes& payloads)>;
  /// A call on a rank's behalf. The payloads come as an encoded ToRank, one for all ranks.
  void call_for(Rank rank, Call call, OnAnswer on_answer);
  /// Nothing goes to the launcher after this.
  void close() {
    send_ = [](const FromAgent&) {};
  }

 private:
  using ClientId = std::uint64_t;
  struct Client {
    std::unique_ptr<Channel> channel;
    Rank rank = 0;
    std::optional<Call> call{};  ///< Until it is passed on.
    bool calling = false;
    bool drives_pool = false;
    std::uint64_t group = 0;  ///< Of its Worker, while that is open.
    OnAnswer on_answer{};     ///< In place of a channel.
  };
  /// Several processes of one rank may call at once; the rank takes them in turn.
  struct RankCalls {
    std::deque<ClientId> clients;
    std::uint64_t serial = 0;  ///< Of the first one's call.
  };

  void admit(std::string_view message, std::unique_ptr<Channel>& caller);
  void receive(ClientId id, std::string_view message);
  void forget(ClientId id);
  void enqueue(ClientId id, Call call);
  void pass_on_next(Rank rank);
  void send_batch();
  [[nodiscard]] bool is_here(Rank rank) const {
    return rank >= first_rank_ && rank - first_rank_ < ranks_.size();
  }
  RankCalls& calls_of(Rank rank) { return ranks_.at(rank - first_rank_); }

  EventLoop& loop_;
  std::string token_;
  Rank first_rank_;
  bool is_pool_;
  SendToLauncher send_;
  std::vector<RankCalls> ranks_;
  std::map<ClientId, Client> clients_;
  std::uint64_t counter_;  ///< Each attempt has a range of its own, so a late answer finds no call.
  Instant next_progress_;
  std::size_t ranks_calling_ = 0;
  Arrivals batch_;
  std::size_t batch_bytes_ = 0;
  Timer batch_timer_;
  SharedBytes payloads_;
  Doorway doorway_;
};

}  // namespace trun
