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

}  // namespace

Notifier::~Notifier() {
  for (const auto& [pid, limit] : limits_) ::kill(-pid, SIGKILL);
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
  Environment environment = spec_.variables;
  environment.merge(current_environment());
  environment["TRUN_JOB_ID"] = spec_.id;
  const Descriptor json = memory_file(status_json(record, attempts_));
  const Spawned shell = spawn({.program = "/bin/sh",
                               .arguments = {"sh", "-c", "--", spec_.notify},
                               .environment = flatten(environment),
                               .folder = is_folder(folder) ? folder : "",
                               .standard_streams = {json.get(), STDERR_FILENO, STDERR_FILENO}});
  if (shell.error != 0) throw Error(ErrorCode::system, errno_text(shell.error));
  const pid_t pid = shell.pid;
  limits_.try_emplace(pid, loop_).first->second.start(notify_limit, [pid] {
    ::kill(-pid, SIGKILL);
  });
  loop_.on_child_exit(pid, [this, pid](int wait_status) {
    ::kill(-pid, SIGKILL);
    limits_.erase(pid);
    if (wait_status != 0) warn_("the --notify command " + describe_exit(wait_status));
    if (limits_.empty() && on_idle_) std::exchange(on_idle_, nullptr)();
  });
} catch (const Error& error) {
  warn_("cannot run the --notify command: " + error.text());
}

void Notifier::when_idle(Callback done) {
  if (limits_.empty()) {
    done();
  } else {
    on_idle_ = std::move(done);
  }
}

}  // namespace trun
