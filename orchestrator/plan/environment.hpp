#pragma once

#include "orchestrator/plan/plan.hpp"

namespace trun {

/// The launcher's variables that reach other hosts without `-x`.
[[nodiscard]] Variables forwarded_variables(const Variables& launcher);
/// Its PATH and LD_LIBRARY_PATH.
[[nodiscard]] Variables forwarded_search_paths(const Variables& launcher);

/// Whether a variable is one of those by which frameworks find their peers.
[[nodiscard]] bool describes_a_gang(std::string_view name);

/// PMI_process_mapping; empty if MPICH could not take it, and then compares host names.
[[nodiscard]] std::string process_mapping(const Plan& plan);

struct Attempt {
  std::string job_id;
  std::uint32_t number = 0;
  std::uint32_t max_restarts = 0;
  std::string master_address;
  std::uint16_t master_port = 0;
  std::uint16_t second_port = 0;
  bool serves_store = false;
};

/// The variables that follow from the plan, for one node and its ranks. The agent adds those that
/// name its own ports and files.
[[nodiscard]] Start start_message(const Plan& plan, const Node& node, const Facts& facts,
                                  const InterfaceAddress& address, const Attempt& attempt);

/// Among the forwarded variables, the launcher's active virtual or conda environment. It is for the
/// agent, and does not reach the ranks.
inline constexpr const char* python_environment_variable = "TRUN_PYTHON_ENVIRONMENT";

}  // namespace trun
