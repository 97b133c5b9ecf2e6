// Decides the collectives that pass through the launcher: barriers, and broadcasts and gathers of
// objects.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "orchestrator/plan/plan.hpp"
#include "transport/protocol/agent/rendezvous.hpp"

namespace trun {

/// Returns a text like "barrier 'loaded'" or "broadcast from root 0".
[[nodiscard]] std::string describe(const Signature& signature);

/// The job's one sequence of collectives. A round opens with its first arrival and ends when every
/// rank has arrived, or fails. Time is an argument, and there is no I/O.
class Rendezvous {
 public:
  /// The answer to some calls.
  struct Reply {
    std::vector<Ticket> tickets;  ///< The tickets ascend by rank.
    CallResult result{};
    std::optional<Payloads> payloads{};
    bool fetches = false;  ///< If so, this is no answer yet, but asks for withheld payloads.
  };
  using Replies = std::vector<Reply>;

  /// The open round. Both lists ascend.
  struct Waiting {
    Signature signature;
    Instant since;
    std::vector<Rank> missing{};
    std::vector<Rank> callers{};        ///< There is at least one caller.
    std::vector<Position> positions{};  ///< Each caller has one.

    /// Returns nothing for a rank that is missing.
    [[nodiscard]] std::optional<Position> position_of(Rank rank) const;
  };

  /// `plan` must outlive this. A zero timeout is none.
  Rendezvous(const Plan& plan, Duration timeout);

  /// Ranks must be the plan's. A rank has one call here at a time; a second one throws
  /// ProtocolError.
  [[nodiscard]] Replies arrive(Arrival arrival, Instant now);
  /// Throws ProtocolError if the payload is not of the size that was announced.
  [[nodiscard]] Replies take_payload(FetchedPayload fetched);
  [[nodiscard]] Replies withdraw(const Ticket& ticket);
  [[nodiscard]] Replies rank_exited(Rank rank);

  [[nodiscard]] bool is_overdue(Instant now) const;
  /// Fails the overdue round, and names these ranks as the cause.
  [[nodiscard]] Replies time_out(const std::vector<Rank>& absent);

  /// Fails the open round, for a reason that only the caller can see.
  [[nodiscard]] Replies fail(const CallResult& result);

  [[nodiscard]] std::optional<Waiting> waiting() const;

 private:
  struct Caller {
    std::uint64_t serial;
    std::string payload;
    Position position;
    std::size_t withheld_bytes = 0;
    bool is_being_fetched = false;
  };
  struct Round {
    Signature signature;
    Instant began;
    Instant deadline = Instant::max();
    Duration timeout{};
    std::vector<std::optional<Caller>> callers{};  ///< The index is the rank.
    std::size_t caller_count = 0;
    std::size_t payload_bytes = 0;  ///< This includes the bytes that are withheld.
    std::size_t withheld_bytes = 0;
  };
  /// A failed round, kept for each rank that had not reached it, so that all ranks stay in step.
  struct Missed {
    Signature signature;
    CallResult result;
  };

  [[nodiscard]] std::optional<CallResult> take_missed(Rank rank, const Signature& signature);
  [[nodiscard]] std::optional<CallResult> find_fault(const Round& round, Rank rank,
                                                     const Signature& signature) const;
  [[nodiscard]] Replies fail_if_awaited_gone();
  [[nodiscard]] Replies complete_or_fetch();
  [[nodiscard]] Replies complete();

  const Plan& plan_;
  Duration timeout_;
  std::unique_ptr<Round> round_;
  std::set<Rank> exited_;
  std::map<Rank, std::shared_ptr<const Missed>> missed_;
};

}  // namespace trun
