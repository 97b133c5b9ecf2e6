#include "orchestrator/agent/keeper/descendants.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/clock.hpp"
#include "base/folders.hpp"
#include "base/proc_stat.hpp"
#include "base/ptrace_stop.hpp"
#include "base/text.hpp"

namespace trun {

namespace {

/// Tells whether a signal to `group` would spare this process and init.
bool is_foreign(pid_t group) { return group > 1 && group != ::getpgrp(); }

}  // namespace

void adopt_orphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<Descendant> descendants() {
  std::multimap<pid_t, Descendant> by_parent;
  for (const std::string& name : list_folder("/proc")) {
    const auto pid = static_cast<pid_t>(parse_unsigned(name).value_or(0));
    const auto stat = pid != 0 ? read_proc_stat(pid) : std::nullopt;
    if (stat) by_parent.emplace(stat->parent, Descendant{pid, stat->group, stat->parent});
  }
  std::vector<Descendant> found{{::getpid(), 0, 0}};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = by_parent.extract(found[next].pid)) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

std::set<pid_t> groups_of_descendants() {
  std::set<pid_t> groups;
  for (const Descendant& process : descendants()) {
    if (is_foreign(process.group)) groups.insert(process.group);
  }
  return groups;
}

std::vector<pid_t> kill_descendants_once() {
  std::vector<pid_t> targets;
  for (const Descendant& process : descendants()) {
    // The group takes with it what has been forked since /proc was read.
    if (is_foreign(process.group)) ::kill(-process.group, SIGKILL);
    ::kill(process.pid, SIGKILL);
    targets.push_back(process.pid);
  }
  return targets;
}

bool reap_children(const OnReaped& on_reaped) {
  while (true) {
    int status = 0;
    rusage usage{};
    const pid_t child = ::wait4(-1, &status, WNOHANG, &usage);
    if (child <= 0) return child == 0;
    if (resume_if_traced(child, status)) continue;
    on_reaped(child, status, static_cast<std::uint64_t>(usage.ru_maxrss) * 1024);
  }
}

std::vector<pid_t> kill_descendants(const OnReaped& on_reaped) {
  const Instant deadline = Clock::now() + kill_patience;
  for (Duration pause = 1ms; reap_children(on_reaped); pause = std::min(pause * 2, 50ms)) {
    std::vector<pid_t> targets = kill_descendants_once();
    if (Clock::now() >= deadline) return targets;
    std::this_thread::sleep_for(pause);
  }
  return {};
}

}  // namespace trun
