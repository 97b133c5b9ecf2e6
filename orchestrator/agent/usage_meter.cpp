#include "orchestrator/agent/usage_meter.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "gpu/discovery.hpp"
#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr Duration first_delay = 500ms;
constexpr Duration interval = 2s;
// With many processes, the interval grows so that measuring takes this small a part of the time.
constexpr int cost_share = 400;
constexpr Duration gpu_interval = 10s;

std::chrono::nanoseconds own_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

UsageMeter::UsageMeter(EventLoop& loop, const Start& start, const std::map<Rank, pid_t>& running,
                       std::optional<Command> nvidia_smi, std::function<void(Usage)> send)
    : loop_(loop),
      start_(start),
      running_(running),
      nvidia_smi_(std::move(nvidia_smi)),
      send_(std::move(send)),
      timer_(loop),
      gpu_timer_(loop) {
  timer_.start(first_delay, [this] { measure(); });
  if (!nvidia_smi_ || std::ranges::all_of(start.rank_gpus, &std::vector<std::uint32_t>::empty))
    return;
  nvidia_smi_->arguments = gpu_query_command("gpu=index,utilization.gpu,memory.used");
  gpu_timer_.start(first_delay / 2, [this] { ask_gpus(); });
}

void UsageMeter::measure() {
  const auto began = own_cpu_time();
  const bool is_first = strangers_.empty();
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
  std::map<std::uint64_t, Rank> by_session;
  for (const auto& [rank, pid] : running_) by_session[static_cast<std::uint64_t>(pid)] = rank;
  const Instant now = Clock::now();
  const double ticks_passed =
      std::chrono::duration<double>(now - std::exchange(measured_, now)).count() *
      static_cast<double>(::sysconf(_SC_CLK_TCK));
  auto ticks_before = std::exchange(ticks_by_pid_, {});
  auto known = std::exchange(strangers_, {});
  std::map<Rank, RankUsage> all;
  for (const std::string& name : list_folder("/proc")) {
    const std::uint64_t pid = parse_unsigned(name).value_or(0);
    const bool is_stranger = pid == 0 || (known.contains(pid) && !by_session.contains(pid));
    const std::string stat =
        is_stranger ? "" : read_file("/proc/" + name + "/stat", 4096).value_or("");
    const auto fields = split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
    // As proc(5) numbers them.
    const auto field = [&](std::size_t number) {
      return number - 3 < fields.size() ? parse_unsigned(fields[number - 3]).value_or(0) : 0;
    };
    const auto owner = by_session.find(field(6));
    if (owner == by_session.end()) {
      strangers_.insert(pid);
      continue;
    }
    const std::uint64_t ticks = ticks_by_pid_[pid] = field(14) + field(15);
    RankUsage& usage = all[owner->second];
    usage.rank = owner->second;
    usage.cpu_percent += static_cast<std::uint32_t>(
        100 * static_cast<double>(ticks - std::min(ticks, ticks_before[pid])) / ticks_passed);
    usage.memory_bytes += field(24) * static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  }
  return all;
}

void UsageMeter::add_gpus(RankUsage& usage) const {
  const std::vector<std::uint32_t>& own = start_.rank_gpus.at(usage.rank - start_.first_rank);
  for (const std::uint32_t index : own) {
    const auto gpu = gpus_.find(index);
    if (gpu == gpus_.end()) continue;
    const auto& [percent, mebibytes] = gpu->second;
    if (percent)
      usage.gpu_percent =
          usage.gpu_percent.value_or(0) + static_cast<std::uint32_t>(*percent / own.size());
    if (mebibytes) usage.gpu_memory_bytes = usage.gpu_memory_bytes.value_or(0) + (*mebibytes << 20);
  }
}

void UsageMeter::ask_gpus() {
  gpu_query_ = std::make_unique<Capture>(
      loop_, nvidia_smi_.value(), gpu_interval, [this](const Capture::Result& result) {
        gpus_.clear();
        for (const auto& row : parse_gpu_rows(result.output, 3)) {
          if (const auto index = parse_unsigned(row[0]))
            gpus_[*index] = {parse_unsigned(row[1]), parse_unsigned(row[2])};
        }
        // On a sick driver it hangs beyond the reach of SIGKILL, and must not pile up.
        if (!result.timed_out) gpu_timer_.start(gpu_interval, [this] { ask_gpus(); });
      });
}

}  // namespace trun
