// The messages by which jobs share hosts: claims on GPUs and slots, and tickets in the queue.
#pragma once

#include "transport/protocol/agent/common.hpp"
#include "transport/protocol/agent/gpu.hpp"

namespace trun {

/// A claim on a GPU counts millionths of it.
inline constexpr std::uint32_t whole_gpu = 1'000'000;
/// On a host without GPUs, a claim counts slots, under this name.
inline constexpr const char* slots_resource = "slots";

struct Claim {
  std::string resource{};  ///< This is a GPU's UUID, or `slots_resource`.
  std::uint32_t amount = 0;
  std::uint32_t capacity = 0;  ///< All jobs' amounts together must not pass this.
  TRUN_FIELDS(resource, amount, capacity)
};

/// The lesser ticket goes first.
struct QueueTicket {
  std::uint64_t time = 0;  ///< This counts microseconds since the Unix epoch.
  std::string job{};
  auto operator<=>(const QueueTicket&) const = default;
  TRUN_FIELDS(time, job)
};

struct Waiter {
  QueueTicket ticket{};
  bool holds_back = false;  ///< The job would fit once trun's claims end, so later ones must wait.
  /// It was judged with these GPUs busy. Each has the bit of its index, modulo 64.
  std::uint64_t busy_gpus = 0;
  bool operator==(const Waiter&) const = default;
  TRUN_FIELDS(ticket, holds_back, busy_gpus)
};

/// All that other users see of a job.
struct JobTag {
  std::string user{};
  std::string name{};
  std::uint64_t since = 0;  ///< This counts seconds since the Unix epoch.
  TRUN_FIELDS(user, name, since)
};

struct HeldClaim {
  std::string job{};
  std::string resource{};
  std::uint32_t amount = 0;
  TRUN_FIELDS(job, resource, amount)
};

/// A compute process that no claim accounts for. It makes its GPU busy.
struct GpuProgram {
  std::string gpu{};
  std::string user{};
  std::string program{};
  TRUN_FIELDS(gpu, user, program)
};

/// Who uses a host, and who waits for it. All texts are printable. While a job waits, the agent
/// sends this after each change, without the younger waiters.
struct HostUse {
  std::vector<HeldClaim> claims{};
  std::vector<Waiter> waiters{};  ///< The oldest comes first.
  std::map<std::string, JobTag> jobs{};
  std::vector<GpuProgram> programs{};
  TRUN_FIELDS(claims, waiters, jobs, programs)
};

/// Replaces the job's claims on the host. It is answered by ClaimsHeld, unless it is forced.
struct HoldClaims {
  std::uint32_t round = 0;
  std::vector<Claim> claims{};
  bool is_forced = true;  ///< The claims are taken even if others have them.
  TRUN_FIELDS(round, claims, is_forced)
};

/// After a refusal, the job has the claims that it had before.
struct ClaimsHeld {
  std::uint32_t round = 0;
  bool is_granted = false;
  TRUN_FIELDS(round, is_granted)
};

/// Announces that the job waits for the host, or that it no longer does.
struct Announce {
  std::optional<Waiter> waiter{};
  TRUN_FIELDS(waiter)
};

/// Asks what `trun hosts` shows, and is answered by UseReport.
struct AskUse {
  TRUN_FIELDS()
};

struct UseReport {
  std::vector<Gpu> gpus{};
  std::string failure{};  ///< If nvidia-smi failed, this says how.
  HostUse use{};
  TRUN_FIELDS(gpus, failure, use)
};

}  // namespace trun
