#include "orchestrator/launcher/notifier.hpp"

#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "orchestrator/record/json.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {
namespace {

constexpr Duration notify_limit = 30s;
// The oldest notice makes room for a new one, whose JSON also tells of the earlier attempts.
constexpr std::size_t waiting_max = 4;

}  // namespace

Notifier::~Notifier() {
  if (running_ != 0) ::kill(-running_, SIGKILL);
}

void Notifier::notify(const Record& record, const std::string& folder) try {
  if (spec_.notify.empty()) return;
  const JobStatus& status = record.status;
  while (attempts_.size() < status.attempt) {
    attempts_.push_back(
        read_attempt_end(record, static_cast<std::uint32_t>(attempts_.size())).failure);
  }
  attempts_.resize(status.attempt + 1);
  attempts_.back() = status.verdict ? status.verdict : status.failure;
  waiting_.push_back({.json = status_json(record, attempts_), .folder = folder});
  if (waiting_.size() > waiting_max) waiting_.pop_front();
  start_next();
} catch (const Error& error) {
  warn_("cannot run the --notify command: " + error.text());
}

void Notifier::when_idle(Callback done) {
  on_idle_ = std::move(done);
  start_next();
}

void Notifier::start_next() {
  while (running_ == 0 && !waiting_.empty()) {
    try {
      start(waiting_.front());
    } catch (const Error& error) {
      warn_("cannot run the --notify command: " + error.text());
    }
    waiting_.pop_front();
  }
  if (running_ == 0 && on_idle_) std::exchange(on_idle_, nullptr)();
}

void Notifier::start(const Notice& notice) {
  Environment environment = spec_.variables;
  environment.merge(current_environment());
  environment["TRUN_JOB_ID"] = spec_.id;
  const Descriptor json = memory_file(notice.json);
  const Spawned shell = spawn({.program = "/bin/sh",
                               .arguments = {"sh", "-c", "--", spec_.notify},
                               .environment = flatten(environment),
                               .folder = is_folder(notice.folder) ? notice.folder : "",
                               .standard_streams = {json.get(), STDERR_FILENO, STDERR_FILENO}});
  if (shell.error != 0) throw Error(ErrorCode::system, errno_text(shell.error));
  running_ = shell.pid;
  limit_.start(notify_limit, [this] { ::kill(-running_, SIGKILL); });
  loop_.on_child_exit(running_, [this](int wait_status) {
    limit_.cancel();
    ::kill(-std::exchange(running_, 0), SIGKILL);
    if (wait_status != 0) warn_("the --notify command " + describe_exit(wait_status));
    start_next();
  });
}

}  // namespace trun
