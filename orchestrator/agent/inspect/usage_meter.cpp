#include "orchestrator/agent/inspect/usage_meter.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/folders.hpp"
#include "base/proc_stat.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr Duration first_delay = 500ms;
constexpr Duration interval = 2s;
// With many processes the interval grows, to this many times the CPU time of one measurement.
constexpr int cost_share = 400;
constexpr Duration gpu_interval = 10s;
// The first query may wait behind the ranks' own start of the driver.
constexpr Duration gpu_query_limit = 60s;

std::chrono::nanoseconds own_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

UsageMeter::UsageMeter(EventLoop& loop, const Start& start, const std::map<Rank, pid_t>& running,
                       std::optional<Command> gpu_tool, std::function<void(Usage)> send)
    : loop_(loop),
      start_(start),
      running_(running),
      gpu_tool_(std::move(gpu_tool)),
      send_(std::move(send)),
      timer_(loop),
      gpu_timer_(loop) {
  timer_.start(first_delay, [this] { measure(); });
  if (!gpu_tool_ ||
      std::ranges::all_of(start.ranks, &std::vector<std::uint32_t>::empty, &RankStart::gpus))
    return;
  gpu_tool_->arguments = nvidia_smi::loads_command();
  gpu_timer_.start(first_delay / 2, [this] { ask_gpus(); });
}

void UsageMeter::measure() {
  const auto began = own_cpu_time();
  const bool is_first = unrelated_.empty();
  Usage usage;
  for (auto& [rank, each] : measure_processes()) {
    add_gpus(each);
    usage.ranks.push_back(each);
  }
  send_(std::move(usage));
  const auto affordable =
      std::chrono::duration_cast<Duration>((own_cpu_time() - began) * cost_share);
  timer_.start(is_first ? interval : std::max(interval, affordable), [this] { measure(); });
}

std::map<Rank, RankUsage> UsageMeter::measure_processes() {
  std::map<pid_t, Rank> by_session;
  for (const auto& [rank, pid] : running_) by_session[pid] = rank;
  const Instant now = Clock::now();
  const double ticks_passed = std::chrono::duration<double>(now - measured_).count() *
                              static_cast<double>(::sysconf(_SC_CLK_TCK));
  measured_ = now;
  auto ticks_before = std::exchange(ticks_by_pid_, {});
  auto known = std::exchange(unrelated_, {});
  std::map<Rank, RankUsage> all;
  for (const std::string& name : list_folder("/proc")) {
    const auto pid = static_cast<pid_t>(parse_unsigned(name).value_or(0));
    const bool is_unrelated = pid == 0 || (known.contains(pid) && !by_session.contains(pid));
    const auto stat = is_unrelated ? std::nullopt : read_proc_stat(pid);
    const auto owner = stat ? by_session.find(stat->session) : by_session.end();
    if (!stat || owner == by_session.end()) {
      unrelated_.insert(pid);
      continue;
    }
    const std::uint64_t ticks = stat->cpu_ticks;
    ticks_by_pid_[pid] = ticks;
    RankUsage& usage = all[owner->second];
    usage.rank = owner->second;
    usage.cpu_percent += static_cast<std::uint32_t>(
        100 * static_cast<double>(ticks - std::min(ticks, ticks_before[pid])) / ticks_passed);
    usage.memory_bytes +=
        stat->resident_pages * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  }
  return all;
}

void UsageMeter::add_gpus(RankUsage& usage) const {
  const std::vector<std::uint32_t>& own = start_.ranks.at(usage.rank - start_.first_rank).gpus;
  for (const std::uint32_t index : own) {
    const auto gpu = gpus_.find(index);
    if (gpu == gpus_.end()) continue;
    const auto& [percent, used_bytes] = gpu->second;
    if (percent)
      usage.gpu_percent =
          usage.gpu_percent.value_or(0) + static_cast<std::uint32_t>(*percent / own.size());
    if (used_bytes) usage.gpu_memory_bytes = usage.gpu_memory_bytes.value_or(0) + *used_bytes;
  }
}

void UsageMeter::ask_gpus() {
  gpu_query_ =
      std::make_unique<Capture>(loop_, gpu_tool_.value(), gpu_query_limit,
                                [this](const Capture::Result& result) { take_loads(result); });
}

void UsageMeter::take_loads(const Capture::Result& result) {
  gpus_ = nvidia_smi::parse_loads(result.output);
  if (!result.failure.empty() && !has_warned_) {
    has_warned_ = true;
    const std::string said = result.timed_out ? "" : last_line(result.output);
    send_({.warning = "nvidia-smi has stopped working, as it does when a GPU is lost: " +
                      (said.empty() ? result.failure : said)});
  }
  // On a faulty driver nvidia-smi hangs, and even SIGKILL cannot end it. So no other is started.
  if (!result.timed_out) gpu_timer_.start(gpu_interval, [this] { ask_gpus(); });
}

}  // namespace trun
