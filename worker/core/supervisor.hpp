#pragma once

#include <functional>

#include "transport/rendezvous_client.hpp"
#include "worker/core/operation.hpp"

namespace trun::worker {

/// A Worker's line to the launcher, which runs the rendezvous and keeps all deadlines.
/// Outside a job there is one rank, and this answers for it.
class Supervisor {
 public:
  /// `interrupted` may be empty.
  Supervisor(const std::optional<RankIdentity>& identity, std::function<bool()> interrupted);

  void set_group(std::uint64_t group) { position_.group = group; }
  /// For the calls from now on; the job's if absent.
  void set_timeout(std::optional<Duration> timeout) { timeout_ = timeout; }

  /// Returns the payloads for this rank, or throws Fault.
  std::vector<std::string> call(Signature signature, std::string payload);

  /// `request` must last until the next call of this; null stands for the making of the Worker.
  void begin(const Request* request) {
    request_ = request;
    if (request == nullptr || !request->operation.is_message()) ++position_.entered;
  }
  void finish();
  /// In place of those two, for a caller whose steps run on another thread. `description` must
  /// last.
  void stand_after(std::uint64_t completed, std::string_view description) {
    completed_ = completed;
    position_.entered = completed + 1;
    description_ = description;
  }

  /// Called again and again while nothing moves. Throws Fault once the wait is to be given up.
  void still_waiting(Duration waited, std::optional<Rank> peer);
  void resumed();

  /// The call has met `fault`, which may be only the echo of another rank's death.
  /// Returns what the launcher makes of it.
  [[nodiscard]] Fault explain(const Fault& fault, std::optional<Rank> peer);

  /// So that the launcher does not blame this rank if it now exits.
  void tell(const Fault& fault);
  /// Only the first call counts.
  void close(const Fault* cause);

 private:
  void report_wait(Report report, std::optional<Rank> peer);
  void check_interrupt() const;

  std::optional<RendezvousClient> client_;
  std::uint32_t world_size_ = 1;
  std::function<bool()> interrupted_;
  std::optional<Duration> timeout_;
  Position position_;
  std::uint64_t completed_ = 0;
  const Request* request_ = nullptr;
  std::string_view description_ = "NCCL's initialisation";  ///< Of a wait without a request.
  std::uint64_t serial_ = 0;
  bool wait_reported_ = false;
  std::int64_t progress_slot_ = 0;
};

}  // namespace trun::worker
