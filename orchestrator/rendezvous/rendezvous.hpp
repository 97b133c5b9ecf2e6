#pragma once

#include <map>
#include <memory>
#include <set>

#include "orchestrator/plan/plan.hpp"

namespace trun {

/// "barrier 'loaded'", "broadcast from root 0".
[[nodiscard]] std::string describe(const Signature& signature);

/// The job's one sequence of collectives. A round opens with its first arrival and ends when every
/// rank has arrived, or fails. Time is an argument, and there is no I/O.
class Rendezvous {
 public:
  /// The answer to some calls.
  struct Outcome {
    std::vector<Ticket> tickets;  ///< By ascending rank.
    Verdict verdict{};
    std::optional<Payloads> payloads{};
  };
  using Outcomes = std::vector<Outcome>;

  /// The open round. Both lists ascend.
  struct Waiting {
    Signature signature;
    Instant since;
    std::vector<Rank> missing{};
    std::vector<Rank> callers{};        ///< Never empty.
    std::vector<Position> positions{};  ///< Of the callers.

    /// Nothing for a rank that is missing.
    [[nodiscard]] std::optional<Position> position_of(Rank rank) const;
  };

  /// `plan` must outlive this. A zero timeout is none.
  Rendezvous(const Plan& plan, Duration timeout);

  /// Ranks must be the plan's. A rank has one call here at a time; a second one throws
  /// ProtocolError.
  [[nodiscard]] Outcomes arrive(Arrival arrival, Instant now);
  [[nodiscard]] Outcomes withdraw(const Ticket& ticket);
  [[nodiscard]] Outcomes rank_exited(Rank rank);
  [[nodiscard]] Outcomes tick(Instant now);

  /// Fails the open round, for a reason that only the caller can see.
  [[nodiscard]] Outcomes fail(const Verdict& verdict);

  [[nodiscard]] std::optional<Waiting> waiting() const;

 private:
  struct Caller {
    std::uint64_t serial;
    std::string payload;
    Position position;
  };
  struct Round {
    Signature signature;
    Instant began;
    Instant deadline = Instant::max();
    Duration timeout{};
    std::vector<std::optional<Caller>> callers{};  ///< By rank.
    std::size_t caller_count = 0;
    std::size_t payload_bytes = 0;

    [[nodiscard]] std::vector<Rank> missing() const;
  };
  /// A failed round, kept for each rank that had not reached it, so that all ranks stay in step.
  struct Missed {
    Signature signature;
    Verdict verdict;
  };

  [[nodiscard]] std::optional<Verdict> take_missed(Rank rank, const Signature& signature);
  [[nodiscard]] std::optional<Verdict> find_fault(const Round& round, Rank rank,
                                                  const Signature& signature) const;
  [[nodiscard]] Outcomes fail_if_awaited_gone();
  [[nodiscard]] Outcomes complete();

  const Plan& plan_;
  Duration timeout_;
  std::unique_ptr<Round> round_;
  std::set<Rank> exited_;
  std::map<Rank, std::shared_ptr<const Missed>> missed_;
};

}  // namespace trun
