#include "base/wait_status.hpp"

#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/error.hpp"
#include "base/text.hpp"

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
  // glibc has had these names only since 2.32.
  constexpr std::array names{"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                             "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                             "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                             "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  static_assert(SIGBUS == 7 && SIGSYS == names.size(), "this CPU numbers its signals otherwise");
  const auto index = static_cast<std::size_t>(number - 1);
  return index < names.size() ? formatted("SIG{}", names[index]) : formatted("signal {}", number);
}

}  // namespace trun
