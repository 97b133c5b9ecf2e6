#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "cmd/pool_results.hpp"
#include "cmd/pool_tasks.hpp"
#include "transport/text.hpp"
#include "transport/wait_status.hpp"
#include "worker/pool/captured_run.hpp"
#include "worker/pool/server.hpp"

namespace trun {
namespace {

using pool::Ending;

constexpr std::string_view placeholder = "{}";

pool::Relay relay;

/// A task has a session of its own, so the signals meant for it end up here.
void pass_on(int number) {
  const int saved = errno;
  if (number != SIGUSR1 && number != SIGUSR2) relay.stop_signal = number;
  if (relay.group > 0) ::kill(-relay.group, number);
  errno = saved;
}

std::string with_line(std::string_view word, std::string_view line) {
  std::string filled;
  for (std::size_t at = 0; (at = word.find(placeholder)) != std::string_view::npos;) {
    filled.append(word.substr(0, at)).append(line);
    word.remove_prefix(at + placeholder.size());
  }
  return filled.append(word);
}

/// Whether a line would be pasted into the middle of a shell's script, as in `sh -c 'cat {}'`.
bool pastes_into_script(Arguments command) {
  static constexpr std::array<std::string_view, 6> shells{"sh",  "bash", "dash",
                                                          "zsh", "ksh",  "ash"};
  bool after_shell = false;
  for (std::size_t at = 0; at + 1 < command.size(); ++at) {
    const std::string& word = command[at];
    if (after_shell && word.starts_with('-') && !word.starts_with("--") && contains(word, "c")) {
      return command[at + 1] != placeholder && contains(command[at + 1], placeholder);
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
  explicit TaskRunner(Arguments command)
      : words_(command.begin(), command.end()), is_pasted_(pastes_into_script(command)) {
    const auto has_place = [](const std::string& word) { return contains(word, placeholder); };
    if (std::ranges::none_of(words_, has_place)) words_.emplace_back(placeholder);
  }

  [[nodiscard]] std::pair<Ending, TaskReport> run(std::string_view line) const {
    if (is_pasted_ && line.find_first_of(";&|<>()$`\\\"'") != std::string_view::npos) {
      return {Ending::raised,
              {.exit_code = exit_status::usage,
               .error = "it was not run, because the shell would take part of the line for code; "
                        "pass it as an argument: sh -c '... \"$1\"' sh {}"}};
    }
    Command command{.program = words_.front(), .arguments = {}, .environment = environment_};
    for (const std::string& word : words_) command.arguments.push_back(with_line(word, line));
    pool::CapturedRun run = pool::run_captured(std::move(command), timeout_, relay);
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
    if (!WIFSIGNALED(run.wait_status)) {
      return {run.wait_status == 0 ? Ending::returned : Ending::raised, std::move(report)};
    }
    report.error = "it " + describe_exit(run.wait_status);
    if (run.timed_out) {
      report.exit_code = exit_status::timeout;
      report.error = "it timed out: --task-timeout is " + format_duration(timeout_);
    }
    return {Ending::crashed, std::move(report)};
  }

 private:
  std::vector<std::string> words_;
  bool is_pasted_;
  std::vector<std::string> environment_ = task_environment();
  Duration timeout_ = pool::Settings::from_environment().task_timeout;
};

}  // namespace

int serve_tasks(Arguments command) {
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}) std::signal(number, pass_on);
  const TaskRunner runner(command);
  pool::Server server;
  while (relay.stop_signal == 0) {
    const pool::Server::Turn turn = server.next(100ms);
    if (turn == pool::Server::Turn::leave) return 0;
    if (turn == pool::Server::Turn::wait || relay.stop_signal != 0) continue;
    const auto [ending, report] = runner.run(server.work().payload);
    // A task that was told to stop has not finished, even if it exits with 0.
    if (relay.stop_signal != 0) break;
    WireWriter body;
    body.put(report);
    server.finish(ending, body.take());
  }
  std::signal(relay.stop_signal, SIG_DFL);
  std::raise(relay.stop_signal);
  return exit_status::signal_base + relay.stop_signal;
}

}  // namespace trun
