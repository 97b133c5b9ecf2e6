#include "transport/wait_status.hpp"

#include <sys/wait.h>

#include <cstring>

#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {

int exit_code_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? exit_status::signal_base + WTERMSIG(wait_status)
                                  : WEXITSTATUS(wait_status);
}

std::string describe_exit(int wait_status) {
  if (WIFSIGNALED(wait_status)) return "was killed by " + signal_name(WTERMSIG(wait_status));
  return formatted("exited with status {}", WEXITSTATUS(wait_status));
}

std::string describe_agent_end(std::string_view ending, std::string_view errors) {
  const std::string said = last_line(errors);
  return formatted("trun's agent {}{}", ending, said.empty() ? "" : " (" + said + ")");
}

std::string signal_name(int number) {
  const char* name = ::sigabbrev_np(number);
  return name == nullptr ? formatted("signal {}", number) : formatted("SIG{}", name);
}

}  // namespace trun
