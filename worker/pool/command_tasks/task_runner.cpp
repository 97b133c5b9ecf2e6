#include "worker/pool/command_tasks/task_runner.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/captured_run.hpp"
#include "base/oom_watch.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "transport/protocol/command_tasks.hpp"
#include "transport/protocol/task_placeholders.hpp"
#include "worker/pool/command_tasks/task_result.hpp"
#include "worker/pool/command_tasks/transcript.hpp"
#include "worker/pool/server.hpp"

namespace trun {
namespace {

using pool::Ending;

constexpr std::string_view placeholder = "{}";

SignalRelay relay;

/// A task has a session of its own, so the signals meant for it end up here.
void pass_on(int number) {
  const int saved = errno;
  if (number != SIGUSR1 && number != SIGUSR2) relay.stop_signal = number;
  if (relay.group > 0) ::kill(-relay.group, number);
  errno = saved;
}

/// Tells whether a line would be pasted into the middle of a shell's script, as in `sh -c 'cat
/// {}'`.
bool pastes_into_script(std::span<const std::string> command) {
  static constexpr std::array<std::string_view, 6> shells{"sh",  "bash", "dash",
                                                          "zsh", "ksh",  "ash"};
  bool after_shell = false;
  for (std::size_t at = 0; at + 1 < command.size(); ++at) {
    const std::string& word = command[at];
    if (after_shell && word.starts_with('-') && !word.starts_with("--") && contains(word, "c")) {
      return command[at + 1] != placeholder && uses_line(command[at + 1]);
    }
    after_shell = after_shell || std::ranges::count(shells, split(word, '/').back()) > 0;
  }
  return false;
}

/// A task is no part of the pool, so a program that uses trun runs there as it would by itself.
std::vector<std::string> task_environment() {
  Environment environment = current_environment();
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with("TRUN_POOL") || name == "TRUN_DRIVER" || name == "TRUN_TOKEN" ||
           name == "TRUN_RENDEZVOUS";
  });
  return flatten(environment);
}

class TaskRunner {
 public:
  explicit TaskRunner(std::span<const std::string> command)
      : words_(command.begin(), command.end()), is_pasted_(pastes_into_script(command)) {
    if (std::ranges::none_of(words_, has_placeholder)) words_.emplace_back(placeholder);
  }

  [[nodiscard]] std::pair<Ending, TaskReport> run(const NumberedTask& task, std::uint32_t attempt) {
    const std::string again = attempt == 0 ? "" : formatted(", as attempt {}", attempt + 1);
    transcript_.begin(task.number,
                      formatted("began on {}{}: {}", host_, again, printable(task.line)));
    auto [ending, report] = run_command(task.line, task.number);
    transcript_.note(formatted("{} with status {}{}", ending == Ending::crashed ? "died" : "ended",
                               report.exit_code, report.error.empty() ? "" : ": " + report.error));
    return {ending, std::move(report)};
  }

  [[nodiscard]] Transcript& transcript() { return transcript_; }

 private:
  [[nodiscard]] std::pair<Ending, TaskReport> run_command(std::string_view line,
                                                          std::uint64_t number) {
    if (is_pasted_ && line.find_first_of(";&|<>()$`\\\"'") != std::string_view::npos) {
      return {Ending::raised,
              {.exit_code = exit_status::usage,
               .error = "it was not run, because the shell would take part of the line for code; "
                        "pass it as an argument: sh -c '... \"$1\"' sh {}"}};
    }
    Command command{.program = words_.front(), .arguments = {}, .environment = environment_};
    for (const std::string& word : words_)
      command.arguments.push_back(fill_placeholders(word, line, number));
    forget_old_kills();
    CapturedRun run = run_captured(
        std::move(command), timeout_, relay,
        {.on_output = [this](int stream,
                             std::string_view bytes) { transcript_.add(stream, bytes); },
         .on_turn = [this] { transcript_.flush_if_due(); }});
    if (run.start_error != 0) {
      return {Ending::raised,
              {.exit_code =
                   run.start_error == ENOENT ? exit_status::not_found : exit_status::cannot_run,
               .error = formatted("cannot run {}: {}", quote(words_.front()),
                                  errno_text(run.start_error))}};
    }
    TaskReport report{.exit_code = exit_code_of(run.wait_status),
                      .out = std::move(run.out),
                      .err = std::move(run.err),
                      .truncated = run.truncated};
    // A shell passes on the death of its command as a status.
    const bool lacked_memory = report.exit_code == exit_status::signal_base + SIGKILL &&
                               !run.timed_out && oom_.has_struck();
    if (!WIFSIGNALED(run.wait_status) && !lacked_memory) {
      return {run.wait_status == 0 ? Ending::returned : Ending::raised, std::move(report)};
    }
    report.error = "it " + describe_exit(run.wait_status);
    if (lacked_memory) report.error += "; the kernel's OOM killer struck there: memory ran out";
    if (run.timed_out) {
      report.exit_code = exit_status::timeout;
      report.error = "it timed out: --task-timeout is " + format_duration(timeout_);
    }
    return {Ending::crashed, std::move(report)};
  }

  /// Short tasks share a reading of the kernel's count.
  void forget_old_kills() {
    if (Clock::now() - oom_read_at_ < 100ms) return;
    oom_.reset();
    oom_read_at_ = Clock::now();
  }

  Transcript transcript_;
  std::string host_ = printable(environment_value("TRUN_HOST"));
  OomWatch oom_;
  Instant oom_read_at_;
  std::vector<std::string> words_;
  bool is_pasted_;
  std::vector<std::string> environment_ = task_environment();
  Duration timeout_ = pool::PoolSettings::from_environment().task_timeout;
};

}  // namespace

int serve_tasks(std::span<const std::string> command) {
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}) std::signal(number, pass_on);
  ::prctl(PR_SET_NAME, task_runner_name);
  TaskRunner runner(command);
  pool::Server server;
  while (relay.stop_signal == 0) {
    const pool::Server::Turn turn = server.next(runner.transcript().flush_if_due() ? 100ms : 2ms);
    if (turn == pool::Server::Turn::leave) break;
    if (turn == pool::Server::Turn::wait || relay.stop_signal != 0) continue;
    const auto [ending, report] = runner.run(
        WireReader(*server.work().payload).read<NumberedTask>(), server.work().assignment.attempt);
    // A task that was told to stop has not finished, even if it exits with 0.
    if (relay.stop_signal != 0) break;
    server.finish(ending, encode(report));
  }
  while (!runner.transcript().flush() && wait_for(STDOUT_FILENO, POLLOUT, 1s)) {
  }
  if (relay.stop_signal == 0) return 0;
  std::signal(relay.stop_signal, SIG_DFL);
  std::raise(relay.stop_signal);
  return exit_status::signal_base + relay.stop_signal;
}

}  // namespace trun
