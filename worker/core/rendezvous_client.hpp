// The rank's end of the rank protocol.
#pragma once

#include <functional>

#include "base/descriptor.hpp"
#include "transport/protocol/frames.hpp"
#include "transport/protocol/rank_messages.hpp"

namespace trun {

/// Who a rank is, from the environment that trun gave it.
struct RankIdentity {
  Rank rank{};
  std::uint32_t world_size = 1;
  std::string rendezvous;
  std::string token;
  std::uint32_t local_rank = 0;
  std::uint32_t local_world_size = 1;
  std::uint32_t node_rank = 0;
  std::uint32_t attempt = 0;

  /// Returns nothing outside a job, or in a pool. Throws UsageError if a variable is damaged.
  [[nodiscard]] static std::optional<RankIdentity> from_environment();
};

struct Answer {
  CallResult result;
  std::vector<std::string> payloads;
};

/// A rank's blocking connection to its agent. A read throws Error if the agent has gone.
class RendezvousClient {
 public:
  explicit RendezvousClient(const RankIdentity& identity);

  /// `while_idle` runs several times a second during a wait, and may throw to give it up.
  [[nodiscard]] Answer call(Call call, const std::function<void()>& while_idle = {});

  /// A failed write is ignored, because the next read reports the lost connection.
  void send(const FromRank& message);
  [[nodiscard]] std::optional<Alarm> take_alarm(Duration patience);
  /// A pool's driver must call this until it returns nothing, before it polls the descriptor.
  [[nodiscard]] std::optional<PoolNews> take_news(Duration patience);
  [[nodiscard]] int descriptor() const { return socket_.get(); }
  /// Ends the connection, also for processes that were forked from this one.
  void hang_up();

 private:
  /// Returns nothing after `patience`, or after a signal. `if_gone` is the code to throw for a lost
  /// agent, which the C ABI reports differently to a Worker and to a pool.
  std::optional<ToRank> receive(Duration patience, ErrorCode if_gone = ErrorCode::job_gone);
  void wait_until_writable() const;

  Descriptor socket_;
  FrameDecoder decoder_{message_bytes_max};
  std::string buffer_;
  std::string_view unread_;
};

}  // namespace trun
