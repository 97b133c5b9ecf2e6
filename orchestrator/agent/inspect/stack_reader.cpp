#include "orchestrator/agent/inspect/stack_reader.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "orchestrator/agent/keeper/descendants.hpp"
#include "transport/protocol/command_tasks.hpp"

namespace trun {
namespace {

constexpr Duration time_limit = 20s;
constexpr std::size_t tools_at_once = 8;
constexpr std::size_t frames_max = 64;

std::string proc_file(pid_t pid, const char* name) {
  return std::string(trim(read_file(formatted("/proc/{}/{}", pid, name), 4096).value_or("")));
}

pid_t process_at_work(pid_t pid, const std::vector<Descendant>& all) {
  constexpr std::array wrappers{"do_wait", "kernel_wait4", "sigsuspend", "__sigsuspend",
                                "sigsuspend.isra.0"};
  const auto child = std::ranges::find(all, pid, &Descendant::parent);
  const std::string name = proc_file(pid, "comm");
  const bool waits = std::ranges::count(wrappers, proc_file(pid, "wchan")) > 0 ||
                     name.ends_with("sh") || name == task_runner_name;
  return child != all.end() && waits ? process_at_work(child->pid, all) : pid;
}

std::string frames_from_proc(pid_t pid) {
  static const std::map<std::uint64_t, const char*> calls{
      {SYS_read, "read"},
      {SYS_write, "write"},
      {SYS_futex, "futex (a lock, or another thread)"},
      {SYS_nanosleep, "nanosleep"},
      {SYS_clock_nanosleep, "clock_nanosleep"},
      {SYS_ppoll, "ppoll"},
      {SYS_pselect6, "pselect"},
      {SYS_recvfrom, "recvfrom"},
      {SYS_sendto, "sendto"},
      {SYS_wait4, "wait4"},
      {SYS_connect, "connect"},
      {SYS_accept4, "accept"},
      {SYS_openat, "openat"},
      {SYS_ioctl, "ioctl"},
#ifdef SYS_poll
      {SYS_poll, "poll"},
      {SYS_epoll_wait, "epoll_wait"},
      {SYS_pause, "pause"},
#endif
  };
  const std::string status = proc_file(pid, "status");
  if (status.empty()) return "a short-lived child, which has just ended\n";
  const std::size_t state = std::min(status.find("State:"), status.size());
  std::string frames = formatted("{}, {}\n", proc_file(pid, "comm"),
                                 printable(split(status.substr(state), '\n').front()));
  if (const auto number = parse_unsigned(split(proc_file(pid, "syscall"), ' ').front())) {
    frames += formatted("system call {}\n",
                        calls.contains(*number) ? calls.at(*number) : std::to_string(*number));
  }
  if (const std::string wait = proc_file(pid, "wchan"); wait.size() > 1)
    frames += "kernel function " + wait + "\n";
  return frames;
}

std::string frames_from_py_spy(std::string_view output) {
  const std::size_t main = output.find("\"MainThread\"\n");
  const std::size_t thread = main != std::string_view::npos ? main : output.find("\nThread ");
  if (thread == std::string_view::npos) return "";
  const auto lines = split(output.substr(thread + 1), '\n');
  std::string frames;
  for (std::size_t at = 1; at < lines.size() && at <= frames_max && lines[at].starts_with(' ');
       ++at) {
    frames += formatted("{}\n", trim(lines[at]));
  }
  return frames;
}

/// "#3  0x7f12 in poll (fds=...) at poll.c:29" becomes "poll at poll.c:29".
std::string frames_from_gdb(std::string_view output) {
  std::string frames;
  for (std::string_view line : split(output, '\n')) {
    if (!line.starts_with('#')) continue;
    line = trim(line.substr(std::min(line.find(' '), line.size())));
    if (line.starts_with("0x") && contains(line, " in ")) line.remove_prefix(line.find(" in ") + 4);
    const std::string_view name = line.substr(0, line.find(" ("));
    const std::string_view place = line.substr(line.rfind(')') + 1);
    if (name != "??") frames += formatted("{}{}\n", printable(name, 120), place);
  }
  return frames;
}

std::string describe_failure(const std::string& tool, const Capture::Result& result) {
  if (result.timed_out) {
    return formatted("{} did not finish within {}; try again when the host is less busy", tool,
                     format_duration(time_limit));
  }
  const std::string said = result.failure.empty() ? "it printed no frame" : result.failure;
  return formatted(
      "{} failed: {}\nit needs permission to attach (sysctl kernel.yama.ptrace_scope=0)", tool,
      said);
}

}  // namespace

std::map<Rank, pid_t> processes_at_work(std::map<Rank, pid_t> ranks) {
  const std::vector<Descendant> all = descendants();
  for (auto& [rank, pid] : ranks) pid = process_at_work(pid, all);
  return ranks;
}

StackReader::StackReader(EventLoop& loop, const std::map<Rank, pid_t>& ranks,
                         const std::map<Rank, std::string>& known, std::optional<Command> py_spy,
                         std::optional<Command> gdb, std::function<void(Stacks)> done)
    : loop_(loop),
      py_spy_(std::move(py_spy)),
      gdb_(std::move(gdb)),
      timer_(loop),
      done_(std::move(done)) {
  for (const auto& [rank, pid] : ranks) {
    if (known.contains(rank)) {
      targets_.push_back({pid, {rank, "Python", known.at(rank)}, Tool::none});
    } else {
      targets_.push_back({pid, {rank, "/proc", frames_from_proc(pid)}});
    }
  }
  timer_.start(time_limit, [this] { finish(); });
  begin_some();
}

void StackReader::begin_some() {
  while (begun_ < targets_.size() && begun_ - ended_ < tools_at_once)
    try_next_tool(targets_[begun_++]);
  if (ended_ == targets_.size()) timer_.start(0ms, [this] { finish(); });
}

void StackReader::try_next_tool(Target& target) {
  if (target.next == Tool::py_spy && !py_spy_) target.next = Tool::gdb;
  if (target.next == Tool::gdb && !gdb_) target.next = Tool::none;
  if (target.next == Tool::none) {
    ++ended_;
    return;
  }
  const bool is_gdb = target.next == Tool::gdb;
  const std::string pid = std::to_string(target.pid);
  const Command command = is_gdb
                              ? Command{gdb_->program,
                                        {"gdb", "-batch", "-nx", "-readnever", "-iex",
                                         "set auto-load off", "-iex", "set debuginfod enabled off",
                                         "-p", pid, "-ex", formatted("bt {}", frames_max)}}
                              : Command{py_spy_->program, {"py-spy", "dump", "--pid", pid}};
  loop_.retire(std::move(target.capture));
  target.capture = std::make_unique<Capture>(
      loop_, command, time_limit, [this, &target, is_gdb](const Capture::Result& result) {
        const std::string frames =
            is_gdb ? frames_from_gdb(result.output) : frames_from_py_spy(result.output);
        const std::string tool = is_gdb ? "gdb" : "py-spy";
        if (frames.empty() && proc_file(target.pid, "status").empty()) {
          target.stack.tool_failure =
              "the process ended before " + tool + " could attach; try again";
        } else if (frames.empty()) {
          target.stack.tool_failure = describe_failure(tool, result);
        } else {
          target.stack = {target.stack.rank, tool, frames};
        }
        target.next = is_gdb || !frames.empty() ? Tool::none : Tool::gdb;
        try_next_tool(target);
        begin_some();
      });
}

void StackReader::finish() {
  Stacks stacks;
  for (Target& target : targets_) {
    target.capture.reset();
    if (target.next != Tool::none && (py_spy_ || gdb_)) {
      const bool is_gdb = target.next == Tool::gdb || !py_spy_;
      target.stack.tool_failure = describe_failure(is_gdb ? "gdb" : "py-spy", {.timed_out = true});
    }
    stacks.ranks.push_back(std::move(target.stack));
  }
  done_(std::move(stacks));
}

}  // namespace trun
