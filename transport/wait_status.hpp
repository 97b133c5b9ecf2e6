#pragma once

#include <string>
#include <string_view>

namespace trun {

/// The exit code as a shell gives it: the process's own, or 128 + the signal.
[[nodiscard]] int exit_code_of(int wait_status);

/// "exited with status 3", "was killed by SIGSEGV".
[[nodiscard]] std::string describe_exit(int wait_status);

/// Words the end of the process at the far end of a connection, with the last line of its stderr.
[[nodiscard]] std::string describe_agent_end(std::string_view ending, std::string_view errors);

/// "SIGTERM".
[[nodiscard]] std::string signal_name(int number);

}  // namespace trun
