// Orders and batches the calls that a host's ranks make to the rendezvous.
#pragma once

#include <deque>

#include "orchestrator/agent/send_to_launcher.hpp"

namespace trun {

/// Passes calls to the launcher in batches, so that a barrier costs one message for each host.
/// Several processes of one rank may call at once, and take turns. There is no I/O.
class CallQueue {
 public:
  /// The owner chooses a number for each caller. A caller has one call at a time.
  using Caller = std::uint64_t;

  CallQueue(const Start& start, SendToLauncher send);

  void add(Caller caller, Rank rank, Call call, Instant now);
  /// The caller has gone away. Its call, if it has one, is withdrawn.
  void remove(Caller caller, Rank rank, Instant now);
  /// Sends the payloads that were withheld from these calls.
  void send_payloads(const std::vector<Ticket>& tickets);
  /// Returns the callers whom these tickets answer. A ticket that comes too late answers nobody.
  [[nodiscard]] std::vector<Caller> release(const std::vector<Ticket>& tickets, Instant now);

  /// `send_batch` must be called by this time. It is Instant::max() if no batch is waiting.
  [[nodiscard]] Instant batch_due() const { return batch_due_; }
  void send_batch();

 private:
  struct Entry {
    Caller caller;
    Call call;
  };
  struct RankCalls {
    std::deque<Entry> entries;
    std::uint64_t serial = 0;  ///< The first entry's call has gone out under this serial.
  };

  /// Tells whether the ticket is that of a call which is still open.
  [[nodiscard]] bool is_open(const Ticket& ticket) const;
  void pass_on_next(Rank rank, Instant now);
  RankCalls& calls_of(Rank rank) { return ranks_.at(rank - first_rank_); }

  Rank first_rank_;
  std::size_t share_bytes_;  ///< If every rank gave this much, the payloads would just fit.
  SendToLauncher send_;
  std::vector<RankCalls> ranks_;
  std::uint64_t last_serial_;  ///< Each attempt has its own range, so a late answer finds no call.
  std::size_t ranks_calling_ = 0;
  Arrivals batch_;
  std::size_t batch_bytes_ = 0;
  Instant batch_due_ = Instant::max();
};

}  // namespace trun
