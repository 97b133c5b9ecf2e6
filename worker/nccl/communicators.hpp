// A Worker's NCCL communicators, which one thread may abort while another uses them.
#pragma once

#include <mutex>

#include "worker/core/device.hpp"
#include "worker/nccl/lifetime.hpp"

namespace trun::worker {

/// Once they have been closed or aborted, calls throw the cause of that.
class Communicators {
 public:
  /// It is called every 20 ms of a wait, with the time waited, and may throw to end the wait.
  using Look = std::function<void(Duration)>;

  /// `gpu` must outlive this.
  Communicators(const NcclOnGpu& gpu, Rank rank, std::uint32_t world_size);

  /// The next four are for the thread that makes the Worker's calls.
  void connect(const std::map<Members, std::string>& ids, const Look& look);
  [[nodiscard]] bool connects(const Members& members) const;
  [[nodiscard]] ncclComm_t of_all_ranks() const { return by_members_.at(std::nullopt); }
  /// Returns when the work is on the stream. It needs a current context.
  void enqueue(const BufferCall& request, const Look& look);

  /// Throws Error if NCCL has met one. It does nothing while another thread is in `enqueue`.
  void check_for_errors();
  void throw_if_ended() const;

  /// Only the first of these two counts.
  void close() noexcept;
  void abort(const Error& cause) noexcept;

 private:
  void enqueue_collective(const BufferCall& request) const;
  void enqueue_messages(const BufferCall& request) const;
  /// Returns the route's communicator, and the number that its end `peer` has there.
  [[nodiscard]] std::pair<ncclComm_t, int> find(Route route, Rank peer) const;
  [[nodiscard]] bool are_idle() const;
  /// Returns the communicators to the first caller, once no other thread uses them.
  [[nodiscard]] std::vector<ncclComm_t> end(const Error& cause);

  const NcclOnGpu& gpu_;
  const NcclLibrary& nccl_;
  Rank rank_;
  std::uint32_t world_size_;
  std::timed_mutex in_use_;
  std::map<Members, ncclComm_t> by_members_;
  std::atomic_flag is_ending_;
  Error cause_;
  std::atomic<bool> has_cause_ = false;
};

}  // namespace trun::worker
