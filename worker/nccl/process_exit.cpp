#include "worker/nccl/process_exit.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace trun::worker {
namespace {

struct ExitWork {
  pid_t process = ::getpid();
  std::recursive_mutex mutex;
  std::map<Device*, std::function<void()>> stops;
  std::optional<Error> unreported;
};

void do_exit_work(int status, void* argument) {
  ExitWork& work = *static_cast<ExitWork*>(argument);
  if (work.process != ::getpid()) return;
  const std::scoped_lock lock(work.mutex);
  for (const auto& [device, stop] : work.stops) {
    if (status == 0) device->finish();
    stop();
  }
  if (status != 0 || !work.unreported) return;
  std::fflush(nullptr);
  write_all(STDERR_FILENO,
            formatted("trun: a call with wait=False failed, and no synchronize() followed it: {}\n",
                      work.unreported->text()));
  ::_exit(exit_status::collective);
}

/// This is never destroyed, because the program's own statics may close workers at any time.
ExitWork& exit_work() {
  static ExitWork* const work = [] {
    auto* made = new ExitWork;
    ::on_exit(do_exit_work, made);
    return made;
  }();
  return *work;
}

}  // namespace

void end_at_exit(Device& device, std::function<void()> stop) {
  const std::scoped_lock lock(exit_work().mutex);
  exit_work().stops[&device] = std::move(stop);
}

void forget_at_exit(Device& device) {
  const std::scoped_lock lock(exit_work().mutex);
  exit_work().stops.erase(&device);
}

void fail_at_exit(const Error& error) {
  const std::scoped_lock lock(exit_work().mutex);
  exit_work().unreported = error;
}

}  // namespace trun::worker
