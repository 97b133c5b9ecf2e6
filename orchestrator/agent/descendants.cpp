#include "orchestrator/agent/descendants.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "transport/clock.hpp"
#include "transport/descriptor.hpp"
#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {

void adopt_orphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<Descendant> descendants() {
  std::multimap<pid_t, Descendant> by_parent;
  for (const std::string& name : list_folder("/proc")) {
    const auto pid = parse_unsigned(name);
    const auto stat = pid ? read_file("/proc/" + name + "/stat", 4096) : std::nullopt;
    if (!pid || !stat) continue;
    // "PID (NAME) STATE PARENT GROUP ...", where NAME may hold anything.
    const auto fields = split_words(std::string_view(*stat).substr(stat->rfind(')') + 1));
    if (fields.size() < 3) continue;
    const auto number = [&](std::size_t at) {
      return static_cast<pid_t>(parse_unsigned(fields[at]).value_or(0));
    };
    by_parent.emplace(number(1), Descendant{static_cast<pid_t>(*pid), number(2), number(1)});
  }
  std::vector<Descendant> found{{::getpid(), 0, 0}};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (const auto child = by_parent.extract(found[next].pid)) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

bool reap_children(const OnReaped& on_reaped) {
  while (true) {
    int status = 0;
    rusage usage{};
    const pid_t child = ::wait4(-1, &status, WNOHANG, &usage);
    if (child <= 0) return child == 0;
    on_reaped(child, status, static_cast<std::uint64_t>(usage.ru_maxrss) * 1024);
  }
}

std::vector<pid_t> kill_descendants(const OnReaped& on_reaped) {
  const Instant deadline = Clock::now() + 10s;
  for (Duration pause = 1ms; reap_children(on_reaped); pause = std::min(pause * 2, 50ms)) {
    std::vector<pid_t> targets;
    for (const Descendant& process : descendants()) {
      // The group takes with it what has been forked since /proc was read.
      if (process.group > 1 && process.group != ::getpgrp()) ::kill(-process.group, SIGKILL);
      ::kill(process.pid, SIGKILL);
      targets.push_back(process.pid);
    }
    if (Clock::now() >= deadline) return targets;
    std::this_thread::sleep_for(pause);
  }
  return {};
}

}  // namespace trun
