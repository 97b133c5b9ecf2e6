// Decides who heads a submitted job, so that two heads never run ranks at once.
#pragma once

#include <utility>

#include "orchestrator/succession/leadership.hpp"

namespace trun {

/// One voter's state machine. It does no I/O and reads no clock. Messages may be lost, late or out
/// of order. Deadlines are judged before each call, so a voter that was frozen acts on none of what
/// it knew before.
class VoterMachine {
 public:
  enum class End : std::uint8_t {
    finished,  ///< The job has its result.
    stopped,   ///< The user has ended a side that had no head.
    gave_up,
  };

  /// A side without a head keeps trying for so many leases.
  static constexpr int leases_of_patience = 40;

  /// A voter that is not in the first state waits for a head to tell it of a later one.
  VoterMachine(VoterId self, SharedState first, Duration lease, Duration grace, Instant now);
  VoterMachine(const VoterMachine&) = delete;
  VoterMachine& operator=(const VoterMachine&) = delete;

  /// Returns when it is to be called next.
  Instant tick(Instant now);
  void receive(VoterId from, const VoterMessage& message, Instant now);
  /// Says whether the member's port refuses connections, as it does once its voter has ended.
  void note_refusal(VoterId member, bool refuses, Instant now);
  void ask_to_stop(Instant now);
  [[nodiscard]] Outbox take_outbox() { return std::exchange(outbox_, {}); }

  // These do nothing unless this is the head.
  void publish(std::string progress, bool has_result, Instant now);
  /// A member of the same host is replaced. This voter itself can only get a new address.
  void add_member(Member member, Instant now);
  void note_launcher_alive(Instant now) { launcher_heard_ = now; }
  /// The launcher has exited. If it has left no result, the voters elect anew.
  void note_launcher_gone(Instant now);

  [[nodiscard]] std::uint64_t term() const { return term_; }
  [[nodiscard]] const SharedState& state() const { return state_; }
  /// Tells whether the present state is known to count.
  [[nodiscard]] bool is_committed() const { return committed() >= state_.stamp; }
  [[nodiscard]] StateStamp committed() const;
  /// A launcher may run here only while this holds.
  [[nodiscard]] bool is_head() const;
  /// Ranks of the present term may run on this host until then.
  [[nodiscard]] Instant lease_end() const;
  /// Tells whether the last head's lease is over, and no other has come.
  [[nodiscard]] bool lacks_head() const { return !leadership_ && now_ >= head_heard_ + lease_; }
  [[nodiscard]] bool is_heard(VoterId member) const;
  [[nodiscard]] const std::optional<End>& end() const { return end_; }

 private:
  void advance(Instant now);
  void check_end();
  void handle(VoterId from, const vote::Ping& ping);
  void handle(VoterId from, const vote::Ack& ack);
  void handle(VoterId from, const vote::Grant& grant);
  void handle(VoterId from, const vote::Request& request);
  void handle(VoterId from, const vote::Answer& answer);
  void enter_term(std::uint64_t term);
  void step_down();
  [[nodiscard]] Instant promise_end() const;
  [[nodiscard]] Duration turn() const;
  void campaign(bool is_trial);
  void count_votes();

  VoterId self_;
  SharedState state_;
  Duration lease_;
  Duration grace_;
  Instant now_;
  Outbox outbox_;
  std::uint64_t term_;
  std::optional<VoterId> voted_for_;
  Instant head_heard_;
  Instant lease_end_ = Instant::min();
  StateStamp committed_{};
  bool wants_stop_ = false;
  std::map<VoterId, Instant> refusing_since_;

  Instant next_campaign_ = Instant::min();
  std::optional<vote::Request> request_;
  std::set<VoterId> votes_;
  std::uint64_t campaigns_ = 0;

  std::optional<Leadership> leadership_;
  Instant launcher_heard_;
  std::optional<Instant> ending_since_;
  std::optional<End> end_;
};

}  // namespace trun
