// The environment that ranks get. docs/reference.md lists the variables.
#pragma once

#include "orchestrator/plan/planner.hpp"
#include "transport/protocol/agent/ranks.hpp"

namespace trun {

/// Among the forwarded variables, this one names the launcher's active virtual or conda
/// environment. It is for the agent, and does not reach the ranks.
inline constexpr const char* python_environment_variable = "TRUN_PYTHON_ENVIRONMENT";

/// Returns those of the launcher's variables that reach other hosts without `-x`.
[[nodiscard]] Variables forwarded_variables(const Variables& launcher);
/// Returns the launcher's PATH and LD_LIBRARY_PATH.
[[nodiscard]] Variables forwarded_search_paths(const Variables& launcher);

/// Returns PMI_process_mapping. It is empty if it would be too long for MPICH, which then compares
/// host names.
[[nodiscard]] std::string process_mapping(const Plan& plan);

/// What the ranks are told of an attempt, beyond its plan.
struct AttemptInfo {
  std::string job_id;
  std::uint32_t number = 0;
  std::uint32_t max_restarts = 0;
  std::string master_address;
  std::uint16_t master_port = 0;
  std::uint16_t second_port = 0;
  bool serves_store = false;
};

/// Returns one node's Start, with the variables that follow from the plan. The agent adds those
/// that name its own ports and files.
[[nodiscard]] Start start_message(const Plan& plan, const Node& node, const Facts& facts,
                                  const InterfaceAddress& address, const AttemptInfo& attempt);

/// Returns the variables that a role's ranks share, on a host whose own are `host`. Of those, the
/// user has set `chosen`.
[[nodiscard]] Variables environment_of_role(const Start& start, const Role& role,
                                            const Variables& host, const Variables& chosen);

/// Tells whether a user may well count on a variable that is not forwarded unasked.
[[nodiscard]] bool is_expected_on_hosts(std::string_view name);

}  // namespace trun
