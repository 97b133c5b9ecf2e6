// The messages that look at a host or its ranks, for `trun status`, `stacks`, `check` and `clean`.
#pragma once

#include "transport/protocol/agent/files.hpp"
#include "transport/protocol/agent/gpu.hpp"
#include "transport/protocol/rank.hpp"

namespace trun {

/// Asks where each rank is. It is answered by Stacks, unless the attempt ends first.
struct AskStacks {
  TRUN_FIELDS()
};

struct RankStack {
  Rank rank{};
  std::string source{};  ///< The source is "Python", "py-spy", "gdb" or "/proc".
  /// Each frame is a line, the innermost first. Nothing in it is particular to one process, so
  /// ranks at the same point have equal texts.
  std::string frames{};
  std::string tool_failure{};  ///< If a tool is installed but gave no stack, this says why.
  TRUN_FIELDS(rank, source, frames, tool_failure)
};

struct Stacks {
  std::vector<RankStack> ranks{};
  TRUN_FIELDS(ranks)
};

/// What a rank uses. The figures for its GPUs include other processes on them.
struct RankUsage {
  Rank rank{};
  std::uint32_t cpu_percent = 0;
  std::uint64_t memory_bytes = 0;
  std::optional<std::uint32_t> gpu_percent{};
  std::optional<std::uint64_t> gpu_memory_bytes{};
  TRUN_FIELDS(rank, cpu_percent, memory_bytes, gpu_percent, gpu_memory_bytes)
};

/// The agent sends this unasked, every few seconds.
struct Usage {
  std::vector<RankUsage> ranks{};
  std::string warning{};  ///< This is set once, if nvidia-smi stops working.
  TRUN_FIELDS(ranks, warning)
};

/// Asks what `trun check` shows of a host, and is answered by Inspection.
struct Inspect {
  TRUN_FIELDS()
};

/// A text is empty if the host lacks the thing. The two times are by the host's calendar clock,
/// and the limits are the soft ones that ranks get.
struct Inspection {
  double asked_at = 0;
  double answered_at = 0;
  std::string user{};
  std::string cpu{};
  std::vector<GpuState> gpus{};
  std::string driver{};
  std::string nccl{};
  std::string python{};
  std::uint64_t disk_bytes = 0;  ///< This much is free in the home folder.
  std::uint64_t shm_bytes = 0;
  std::uint64_t open_files = 0;
  std::uint64_t locked_bytes = 0;
  std::uint64_t processes = 0;
  bool has_rdma = false;
  Variables nccl_settings{};
  TRUN_FIELDS(asked_at, answered_at, user, cpu, gpus, driver, nccl, python, disk_bytes, shm_bytes,
              open_files, locked_bytes, processes, has_rdma, nccl_settings)
};

/// Removes uploaded binaries and stored files that nothing uses, and is answered by CacheCleaned.
struct CleanCache {
  Duration older_than{};
  std::string job{};         ///< If set, what is kept for this job is removed, and nothing else.
  std::string own_folder{};  ///< This is that job's own work folder, if it has one.
  TRUN_FIELDS(older_than, job, own_folder)
};

struct CacheCleaned {
  std::uint32_t files = 0;
  std::uint64_t bytes = 0;
  StoreCleaned store{};
  TRUN_FIELDS(files, bytes, store)
};

}  // namespace trun
