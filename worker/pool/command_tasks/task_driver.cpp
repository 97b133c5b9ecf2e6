#include "worker/pool/command_tasks/task_driver.hpp"

#include <poll.h>
#include <unistd.h>

#include "base/line_reader.hpp"
#include "base/text.hpp"
#include "transport/protocol/command_tasks.hpp"
#include "worker/pool/command_tasks/task_result.hpp"
#include "worker/pool/driver.hpp"

namespace trun {
namespace {

using pool::Step;

// A worker enforces --task-timeout itself, and so keeps the output. This is for one that hangs.
constexpr Duration timeout_margin = 5s;
// A line on stdin may wait this long while tasks run.
constexpr Duration input_interval = 10ms;

pool::PoolSettings with_margin(pool::PoolSettings settings) {
  if (settings.task_timeout > 0ms) settings.task_timeout += timeout_margin;
  return settings;
}

TaskReport report_of(const pool::TaskOutcome& outcome) {
  if (outcome.ending != pool::Ending::lost) return WireReader(outcome.body).read<TaskReport>();
  if (!outcome.timed_out) return {.exit_code = exit_status::host, .error = outcome.body};
  return {.exit_code = exit_status::timeout, .error = "it timed out, and its worker hung"};
}

class TaskDriver {
 public:
  TaskDriver() : driver_(with_margin(pool::PoolSettings::from_environment())) {
    const std::uint64_t total = pool::number_from_environment(task_count_variable, 0);
    call_ = driver_.begin({.total = total == 0 ? std::nullopt : std::optional(total)});
  }

  int run() {
    pool::TaskOutcome outcome;
    for (Step step = Step::wait; step != Step::finish;) {
      const bool has_input = look_for_input();
      step =
          driver_.next(call_, has_input || input_ended_ ? 1s : input_interval, has_input, outcome);
      if (step == Step::submit) submit();
      if (step == Step::take) write_result(outcome);
    }
    if (failed_ == 0) return 0;
    pool::say(formatted("{} of {} failed; the first was {}", failed_, count_of(submitted_, "task"),
                        first_failure_));
    return exit_status::collective;
  }

 private:
  /// Tells whether there is a task to submit, or the end of them.
  bool look_for_input() {
    while (!input_ended_ && !next_task_) {
      next_task_ = lines_.take();
      if (next_task_) ++last_number_;
      if (next_task_ == "") {
        next_task_.reset();
        continue;
      }
      if (next_task_ || lines_.has_ended()) break;
      if (!wait_for(STDIN_FILENO, POLLIN, unfinished_.empty() ? 1s : 0ms)) return false;
      lines_.fill();
    }
    return !input_ended_;
  }

  void submit() {
    if (next_task_) {
      const SharedBytes task = share(encode(NumberedTask{last_number_, std::string(*next_task_)}));
      next_task_.reset();
      unfinished_[submitted_++] = task;
      driver_.submit(call_, task);
    } else {
      input_ended_ = true;
      driver_.end_input(call_);
    }
  }

  void write_result(const pool::TaskOutcome& outcome) {
    auto task = WireReader(*unfinished_.extract(outcome.index).mapped()).read<NumberedTask>();
    const TaskResult result{.task = std::move(task.line),
                            .number = task.number,
                            .host = outcome.host,
                            .report = report_of(outcome),
                            .seconds = outcome.seconds,
                            .attempts = outcome.attempts};
    const TaskReport& report = result.report;
    if (report.exit_code != 0 && failed_ == 0) {
      const std::string why =
          report.error.empty() ? last_line(report.err) : printable(report.error);
      first_failure_ = formatted("{} on {}, with status {}{}", quote(result.task), result.host,
                                 report.exit_code, why.empty() ? "" : ": " + why);
    }
    if (report.exit_code != 0) ++failed_;
    if (!write_all(STDOUT_FILENO, result_line(result))) throw_errno("cannot write a result");
  }

  pool::Driver driver_;
  pool::CallId call_ = 0;
  LineReader lines_{STDIN_FILENO, "the driver's stdin", task_bytes_max};
  std::optional<std::string_view> next_task_;
  bool input_ended_ = false;
  std::unordered_map<std::uint64_t, SharedBytes> unfinished_;
  std::uint64_t last_number_ = 0;
  std::uint64_t submitted_ = 0;
  std::uint64_t failed_ = 0;
  std::string first_failure_;
};

}  // namespace

int drive_tasks() { return TaskDriver().run(); }

}  // namespace trun
