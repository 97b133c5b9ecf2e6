#pragma once

#include "orchestrator/plan/addresses.hpp"

namespace trun {

struct Timing {
  Duration host_timeout = 30s;
  Duration barrier_warn = 60s;
  Duration barrier_timeout = 1800s;
  Duration timeout = 0s;  ///< Zero is none, as for the two above and the next.
  Duration stall_timeout = 0s;
  Duration interrupt_grace = 30s;
  Duration failure_grace = 5s;
};

struct Restarts {
  std::uint32_t most = 0;
  std::vector<bool> final_codes{};  ///< By exit code.
  std::optional<std::uint32_t> min_hosts{};
};

/// All that is asked of a job. It does not change once the job begins.
struct JobSpec {
  std::string id;
  std::string token;
  std::string name;
  std::vector<std::string> command;
  /// Words that go before the command, once a host has found it.
  std::vector<std::string> wrapper;
  Project project;
  std::vector<ProjectFile> staged;  ///< What a host that needs copies gets.
  std::string workdir;

  HostList host_list;  ///< Only the hosts that the request allows.
  Request request;
  std::optional<NetworkRule> network;

  Variables forwarded;  ///< From the launcher's environment, for other machines.
  Variables search_paths;
  Variables variables;  ///< From `-x`, above all others.

  std::optional<Rank> stdin_rank = 0;
  std::optional<TerminalSize> terminal;
  bool terminal_for_rank_0 = true;
  Binding binding = Binding::automatic;
  bool serves_store = true;
  /// For each flag that names ranks, the highest, to be checked against the plan.
  std::map<std::string, Rank> ranks_named;

  Timing timing;
  Restarts restarts;
  bool dry_run = false;
};

/// What the user sets for the ranks of one host, in any way.
[[nodiscard]] Variables user_variables(const JobSpec& spec, HostIndex index);
[[nodiscard]] Survey survey_of(const JobSpec& spec, HostIndex index);

}  // namespace trun
