// What a voter does while it is the head: keep its authority, and spread and change the state.
#pragma once

#include <map>
#include <set>

#include "orchestrator/succession/messages.hpp"

namespace trun {

using Outbox = std::vector<std::pair<VoterId, VoterMessage>>;

/// Tells whether more than half of the voters are among `some`.
[[nodiscard]] bool is_majority(const SharedState& state, const std::set<VoterId>& some);

/// A head needs half of the voters, and an election more than half. So every election includes a
/// voter that the head has counted on.
class Leadership {
 public:
  /// `state` and `outbox` must outlive this. It takes the state over for `term`.
  Leadership(SharedState& state, Outbox& outbox, VoterId self, std::uint64_t term, Duration lease,
             Instant now);

  /// Returns the time of the next ping. Without `may_renew`, the authority is left to run out.
  Instant tick(Instant now, bool may_renew);
  void receive(VoterId from, const vote::Ack& ack, Instant now);
  /// The caller has changed the state.
  void publish(Instant now);
  /// Tells every member that it may end.
  void announce_end(Instant now);

  /// No voter has been elected before this time, and no lease that was granted outlasts it.
  [[nodiscard]] Instant authority() const { return authority_; }
  /// A new head has this long to gain its authority.
  [[nodiscard]] Instant deadline() const { return std::max(authority_, began_ + lease_); }
  [[nodiscard]] Instant last_ping() const { return last_ping_; }
  [[nodiscard]] StateStamp committed() const { return committed_; }
  [[nodiscard]] bool is_heard(VoterId member, Instant now) const;
  /// Tells whether every member that answers has the present state.
  [[nodiscard]] bool is_known_to_all(Instant now) const;

 private:
  struct Follower {
    Instant ping_sent = Instant::min();  ///< This is of the last ping that it has acknowledged.
    Instant heard = Instant::min();
    StateStamp stamp{};
  };

  void ping(Instant now, bool is_over = false);
  void count_acks(Instant now);
  /// Returns the greatest value that half of the voters have reached.
  template <class Value>
  [[nodiscard]] Value reached_by_half(Value Follower::* field);
  /// Returns whether it has changed the state.
  bool change_voters(Instant now);

  SharedState& state_;
  Outbox& outbox_;
  VoterId self_;
  Duration lease_;
  Instant began_;
  Instant last_ping_;
  Instant authority_ = Instant::min();
  StateStamp committed_{};
  std::map<VoterId, Follower> followers_;
};

}  // namespace trun
