#pragma once

#include <functional>

#include "transport/descriptor.hpp"
#include "transport/frames.hpp"
#include "transport/rank_messages.hpp"

namespace trun {

/// Who a rank is, from the environment that trun gave it.
struct RankIdentity {
  Rank rank = 0;
  std::uint32_t world_size = 1;
  std::string rendezvous;
  std::string token;
  std::uint32_t local_rank = 0;
  std::uint32_t local_world_size = 1;
  std::uint32_t node_rank = 0;
  std::uint32_t attempt = 0;

  /// Nothing outside a job, or in a pool. Throws UsageError if a variable is damaged.
  [[nodiscard]] static std::optional<RankIdentity> from_environment();
};

struct Answer {
  Verdict verdict;
  std::vector<std::string> payloads;
};

class AgentGone : public Error {
 public:
  AgentGone()
      : Error(exit_status::host, "lost the connection to trun's agent; the job is ending") {}
};

/// A rank's blocking connection to its agent. Reads throw AgentGone.
class RendezvousClient {
 public:
  explicit RendezvousClient(const RankIdentity& identity);

  /// `while_idle` runs several times a second during a wait, and may throw to give it up.
  [[nodiscard]] Answer call(Call call, const std::function<void()>& while_idle = {});

  /// A hang-up is left for the next read to explain.
  void send(const FromRank& message);
  [[nodiscard]] std::optional<Alarm> take_alarm(Duration patience);
  /// For a pool's driver. Call it until it gives nothing before polling the descriptor.
  [[nodiscard]] std::optional<PoolNews> take_news(Duration patience);
  [[nodiscard]] int descriptor() const { return socket_.get(); }
  /// Ends the connection, also for processes that were forked from this one.
  void hang_up();

 private:
  /// Nothing after `patience`, or after a signal.
  std::optional<ToRank> receive(Duration patience);
  void wait_until_writable() const;

  Descriptor socket_;
  FrameDecoder decoder_{message_bytes_max};
  std::string buffer_;
  std::string_view unread_;
};

}  // namespace trun
