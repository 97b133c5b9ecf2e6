// Interprets the status that waitpid gives.
#pragma once

#include <string>
#include <string_view>

namespace trun {

/// Returns the exit code as a shell gives it: the process's own, or 128 + the signal.
[[nodiscard]] int exit_code_of(int wait_status);

/// Returns a text like "exited with status 3" or "was killed by SIGSEGV".
[[nodiscard]] std::string describe_exit(int wait_status);

/// Describes the end of an agent, with the last line of its stderr.
[[nodiscard]] std::string describe_agent_end(std::string_view ending, std::string_view errors);

/// Returns a name like "SIGTERM".
[[nodiscard]] std::string signal_name(int number);

}  // namespace trun
