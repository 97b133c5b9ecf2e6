// Runs the command of `--notify`.
#pragma once

#include <deque>

#include "orchestrator/job/spec.hpp"
#include "orchestrator/record/record.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// Commands run one at a time, so that news arrives in order. A command never holds up or fails the
/// job. It is killed, with all that it started, after a while.
class Notifier {
 public:
  /// `spec` must outlive this. `warn` is told of a command that fails.
  Notifier(EventLoop& loop, const JobSpec& spec, std::function<void(const std::string&)> warn)
      : loop_(loop), spec_(spec), warn_(std::move(warn)) {}
  Notifier(const Notifier&) = delete;
  Notifier& operator=(const Notifier&) = delete;
  ~Notifier();

  /// Gives the command the job's JSON on stdin. Does nothing if the job has no such command.
  void notify(const Record& record, const std::string& folder);
  /// Calls back once no command runs or waits, which may be at once.
  void when_idle(Callback done);

 private:
  struct Notice {
    std::string json;
    std::string folder;
  };

  void start_next();
  void start(const Notice& notice);

  EventLoop& loop_;
  const JobSpec& spec_;
  std::function<void(const std::string&)> warn_;
  std::deque<Notice> waiting_;
  pid_t running_ = 0;
  Timer limit_{loop_};
  std::vector<std::optional<Failure>> attempts_;
  Callback on_idle_;
};

}  // namespace trun
