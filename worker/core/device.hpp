// The seam to the GPU. worker/nccl implements it twice: for real, and for a program that cannot
// load libraries or a build without CUDA's headers.
#pragma once

#include <map>
#include <memory>

#include "worker/core/supervisor.hpp"

namespace trun::worker {

/// The two ends of a message.
struct Route {
  Rank from;
  Rank to;
  auto operator<=>(const Route&) const = default;
};

/// A communicator joins all ranks, or else only the ends of one route.
using Members = std::optional<Route>;

/// NCCL on one GPU. Its communicators are aborted if it is destroyed without finish().
/// Calls throw an Error of code `device`, or the one with which the launcher ends a wait.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual std::string make_id() = 0;
  /// Makes a communicator of each id, all at once.
  virtual void connect(const std::map<Members, std::string>& ids) = 0;
  /// Tells whether some communicator joins at least these.
  [[nodiscard]] virtual bool connects(const Members& members) const = 0;
  /// Returns the ncclComm_t of all ranks, for the program's own use.
  [[nodiscard]] virtual void* lend_communicator() = 0;

  /// Returns when the request's stream has done the work.
  virtual void run(const BufferCall& request) = 0;
  /// Returns when the work is on the request's stream.
  virtual void queue(const BufferCall& request, std::optional<Duration> timeout) = 0;
  /// Waits for the queued calls, and for NCCL's work on `stream` that was not queued through this.
  /// A `timeout` replaces those that the calls were queued with, and else `usual` is the stream's.
  virtual void synchronize(void* stream, std::optional<Duration> timeout,
                           std::optional<Duration> usual) = 0;
  /// Throws the error of a queued call, if one has failed.
  virtual void check_queued_calls() = 0;

  /// Waits for the queued calls, and for NCCL to deliver what was sent.
  virtual void finish() noexcept = 0;
  /// Ends the queued calls, and tells the ranks that wait for them why.
  virtual void abort(const Error& cause) noexcept = 0;
};

struct DeviceSettings {
  std::optional<int> index;
  std::string python_path;
  std::optional<RankIdentity> identity;  ///< This is absent outside a job.
  std::string who;                       ///< This is a text like "rank 3 on b".
  std::uint64_t queue_group = 0;  ///< The launcher knows the queued calls of all ranks by this.
};

/// Returns the driver's count, or 0 if there is no driver.
[[nodiscard]] int count_gpus();

/// Both return false unless the program has loaded the driver.
[[nodiscard]] bool is_gpu_memory(const void* pointer);
[[nodiscard]] bool is_capturing_graph(void* stream);

/// Returns the CUDA index of the GPU that the memory belongs to, if GPU `own` cannot use it.
[[nodiscard]] std::optional<int> other_gpu_holding(const void* pointer, int own);

/// Throws an Error that lists all that this host lacks. `supervisor` must outlive the device.
[[nodiscard]] std::unique_ptr<Device> open_device(const DeviceSettings& settings,
                                                  Supervisor& supervisor);

}  // namespace trun::worker
