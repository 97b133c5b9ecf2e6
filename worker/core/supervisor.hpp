// Tells the launcher about a Worker's calls and waits, and receives its decisions.
#pragma once

#include <functional>

#include "worker/core/operation.hpp"
#include "worker/core/rendezvous_client.hpp"

namespace trun::worker {

/// A Worker's connection to the launcher, which runs the rendezvous and keeps all deadlines.
/// Outside a job there is one rank, and this answers for it.
class Supervisor {
 public:
  /// `interrupted` may be empty.
  Supervisor(const std::optional<RankIdentity>& identity, std::function<bool()> interrupted);

  void set_group(std::uint64_t group) { position_.group = group; }
  /// Sets the timeout for later calls. If it is absent, the job's applies.
  void set_timeout(std::optional<Duration> timeout) { timeout_ = timeout; }

  /// Makes a call through the rendezvous, and returns its answer even if that is a failure.
  /// It throws Error if the wait is interrupted or the agent is lost.
  [[nodiscard]] Answer call(Signature signature, std::string payload);

  /// Marks the start of a call. `request` must last until the next `begin`, and null stands for the
  /// making of the Worker.
  void begin(const BufferCall* request) {
    request_ = request;
    operation_ = OperationKind::nccl_start;
    description_ = "NCCL's initialisation";
    have_all_entered_ = false;
    has_gpu_arrived_.reset();
    if (request == nullptr || !request->operation.is_message()) ++position_.entered;
  }
  /// Names a call that does not count among the Worker's collectives, in case it needs explaining.
  /// Null stands for synchronize().
  void begin_own_call(const BufferCall* request);
  /// Every rank is known to have begun the present call.
  void note_all_entered() { have_all_entered_ = true; }
  /// Says whether the GPU has done the work that was before the present call on its stream.
  void note_gpu_arrived(bool has_arrived) { has_gpu_arrived_ = has_arrived; }
  void finish();
  /// Tells the launcher, a few times a second at most, that calls are finishing.
  void report_progress();
  /// A loader calls this instead of `begin` and `finish`, because its steps run on another thread.
  /// `description` must outlive this.
  void set_loader_step(std::uint64_t completed, std::string_view description) {
    operation_ = OperationKind::loader;
    completed_ = completed;
    position_.entered = completed + 1;
    description_ = description;
  }

  /// The watcher of queued calls uses this. `entered` counts the collectives up to and with the
  /// call.
  void set_queued_call(const BufferCall* request, std::uint64_t entered);
  /// Tells the launcher that no queued call is left, so that this rank does not look absent.
  void report_queue_empty();

  /// The caller repeats this while nothing moves. A wait without a `peer` is one for the GPU. It
  /// throws Error once the wait is to be given up.
  void still_waiting(Duration waited, std::optional<Rank> peer);
  void resumed();
  /// Throws Error if the program wants its wait ended.
  void check_interrupt() const;

  /// Returns the launcher's explanation of `error`, which may only follow from another rank's
  /// death. If the wait for that is interrupted or loses the agent, it returns that error instead.
  [[nodiscard]] Error explain(const Error& error, std::optional<Rank> peer);

  /// Reports an error that the caller will get, so that this rank is not blamed if it now exits.
  void report_failure(const Error& error);
  /// Tells the launcher how far this rank came, and hangs up. Only the first call counts.
  void close(const Error* cause);

 private:
  void report_wait(Report report, std::optional<Rank> peer);

  std::optional<RendezvousClient> client_;
  std::uint32_t world_size_ = 1;
  std::function<bool()> interrupted_;
  std::optional<Duration> timeout_;
  Position position_;
  std::uint64_t completed_ = 0;
  const BufferCall* request_ = nullptr;
  /// These two stand for a wait that has no request.
  OperationKind operation_ = OperationKind::nccl_start;
  std::string_view description_;
  std::uint64_t serial_ = 0;
  bool wait_reported_ = false;
  Duration next_report_{};  ///< The wait is reported again when it has lasted this long.
  bool have_all_entered_ = false;
  std::optional<bool> has_gpu_arrived_;
  std::int64_t progress_slot_ = 0;
};

/// Returns the payloads of an answer, or throws the failure that it holds.
std::vector<std::string> payloads_of(Answer answer);

}  // namespace trun::worker
