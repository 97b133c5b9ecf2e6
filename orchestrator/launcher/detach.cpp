#include "orchestrator/launcher/detach.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

pid_t launcher = 0;

/// Ctrl-C before the start must still end the job, which is out of the terminal's reach.
int await_start(const Descriptor& started, const std::string& id) {
  for (const int number : {SIGINT, SIGTERM})
    std::signal(number, [](int signal) { ::kill(launcher, signal); });
  if (!read_all(started.get(), 1).value_or("").empty()) {
    print(id + "\n");
    return 0;
  }
  int status = 0;
  ::waitpid(launcher, &status, 0);
  return exit_code_of(status);
}

/// Whoever waits for the end of a pipe that the launcher has inherited would wait for the job.
void close_inherited() {
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const auto number = static_cast<int>(parse_unsigned(name).value_or(0));
    if (number > STDERR_FILENO && ::fcntl(number, F_GETFD) == 0) ::close(number);
  }
}

}  // namespace

std::optional<int> detach_job(const JobSpec& spec, LaunchOptions& options) {
  Pipe started = make_pipe();
  launcher = ::fork();
  if (launcher < 0) throw_errno("cannot fork");
  if (launcher > 0) {
    started.writer.reset();
    return await_start(started.reader, spec.id);
  }
  ::setsid();
  close_inherited();
  const Descriptor nothing = open_file("/dev/null", O_RDWR);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(nothing.get(), descriptor);
  options.console.shown_ranks.emplace();
  options.on_started = [pipe = std::make_shared<Descriptor>(std::move(started.writer))](
                           const std::string& log_path) {
    const Descriptor log = open_file(log_path, O_WRONLY | O_CREAT | O_APPEND);
    ::dup2(log ? log.get() : STDOUT_FILENO, STDERR_FILENO);
    write_all(pipe->get(), "!");
    pipe->reset();
  };
  return std::nullopt;
}

}  // namespace trun
