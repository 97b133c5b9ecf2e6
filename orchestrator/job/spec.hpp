// The description of a job, as the user gave it.
#pragma once

#include "orchestrator/job/status.hpp"
#include "orchestrator/plan/addresses.hpp"
#include "transport/protocol/agent/files.hpp"
#include "transport/protocol/agent/ranks.hpp"

namespace trun {

struct Timing {
  Duration host_timeout = 30s;
  Duration barrier_warn = 60s;
  Duration barrier_timeout = 1800s;
  Duration timeout = 0s;  ///< Zero is none, as for the two above and the next.
  Duration stall_timeout = 0s;
  Duration interrupt_grace = 30s;
  Duration failure_grace = 5s;
  Duration wait = 0s;  ///< The job queues for this long. With zero it takes GPUs that are in use.
  TRUN_FIELDS(host_timeout, barrier_warn, barrier_timeout, timeout, stall_timeout, interrupt_grace,
              failure_grace, wait)
};

struct Restarts {
  std::uint32_t most = 0;
  std::vector<bool> final_codes{};  ///< The index is an exit code.
  std::optional<std::uint32_t> min_hosts{};
  TRUN_FIELDS(most, final_codes, min_hosts)
};

class OfferedFiles;

/// Says whether the Python environment that is sent has a PyTorch which cannot use GPUs.
enum class CpuOnlyTorch : std::uint8_t { no, sent_on_request, sent_unasked };

struct CheckpointSpec {
  std::string folder;  ///< A relative path starts at the folder in which the ranks run.
  std::string resumed_job{};
  std::string resumed_folder{};             ///< This is a folder of the launch machine.
  std::optional<Manifest> resumed_files{};  ///< These are its files.
  TRUN_FIELDS(folder, resumed_job, resumed_folder, resumed_files)
};

/// Who launches a job.
enum class Launch : std::uint8_t {
  here,
  handing_over,  ///< This machine gets all hosts ready, and starts a voter on each.
  as_head,
};

/// What a head knows of the job from the head before it.
struct Takeover {
  JobStatus status;
  std::optional<Plan> usual;
  Duration elapsed{};
  bool is_stopped = false;
};

/// All that is asked of a job. Once the job begins, only its hosts can grow.
struct JobSpec {
  std::string id;
  std::string token;
  std::string name;
  WallTime created = 0;
  std::vector<std::string> command;  ///< `role_separator` parts the commands of several roles.
  Project project;
  Stage stage;                                  ///< A host that needs them gets these.
  std::shared_ptr<const OfferedFiles> offered;  ///< This has their content, if there is any.
  bool passes_files = false;  ///< They are large enough for hosts to pass them on.
  std::optional<PythonNeeds> python;
  CpuOnlyTorch cpu_only_torch = CpuOnlyTorch::no;
  std::string setup;
  std::optional<CheckpointSpec> checkpoints;
  std::vector<std::string> notes;  ///< These are said when the job begins.
  std::string workdir;

  HostList host_list;  ///< This has only the hosts that the request allows.
  std::vector<std::string> hosts_filtered_out;  ///< Each note names some, and the option.
  PlanRequest request;
  std::optional<NetworkRule> network;

  Variables forwarded;  ///< Other machines get these of the launcher's variables.
  Variables search_paths;
  Variables variables;  ///< These come from `-x`, and win over all others.
  Variables prepended;

  std::optional<Rank> stdin_rank = Rank{0};
  std::optional<TerminalSize> terminal;

  Binding binding = Binding::automatic;
  bool serves_store = true;
  bool has_no_hook = false;
  bool passes_local_rank = false;
  /// Each flag that names ranks has its highest here, to be checked against the plan.
  std::map<std::string, Rank> ranks_named;

  Timing timing;
  Restarts restarts;
  bool dry_run = false;
  std::string notify;

  Launch launch = Launch::here;
  std::string head;  ///< This names the head's host. While handing over, it may be empty.
  std::optional<Takeover> takeover;

  // A head gets these.
  TRUN_FIELDS(id, token, name, command, project, stage, passes_files, python, setup, checkpoints,
              workdir, host_list, request, network, forwarded, search_paths, variables, prepended,
              stdin_rank, terminal, binding, serves_store, ranks_named, timing, restarts, notify,
              created, has_no_hook, passes_local_rank)

  [[nodiscard]] std::uint64_t created_seconds() const {
    return static_cast<std::uint64_t>(created);
  }
  /// Tells whether the job, as it is launched now, takes only what is free.
  [[nodiscard]] bool waits() const {
    return timing.wait > 0ms && !dry_run && launch != Launch::handing_over;
  }
};

/// Each role has ports for MASTER_PORT, JAX's coordinator and TRUN_<ROLE>_PORT, in that order.
inline constexpr std::uint32_t ports_per_role = 3;

/// Returns what the user sets for the ranks of one host, in any way.
[[nodiscard]] Variables user_variables(const JobSpec& spec, HostIndex index);
[[nodiscard]] Survey survey_of(const JobSpec& spec, HostIndex index);

}  // namespace trun
