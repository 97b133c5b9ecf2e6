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

  /// Nothing outside a job. Throws UsageError if a variable is damaged.
  [[nodiscard]] static std::optional<RankIdentity> from_environment();
};

struct Answer {
  Verdict verdict;
  std::vector<std::string> payloads;
};

/// A rank's blocking connection to its agent. Throws Error when the agent is gone.
class RendezvousClient {
 public:
  explicit RendezvousClient(const RankIdentity& identity);

  [[nodiscard]] Answer call(Call call);

 private:
  void send(const FromRank& message);
  ToRank receive();
  void wait_for(short events) const;

  Descriptor socket_;
  FrameDecoder decoder_{message_bytes_max};
  std::string buffer_;
  std::string_view unread_;
};

}  // namespace trun
