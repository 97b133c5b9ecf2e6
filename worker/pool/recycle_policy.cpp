#include "worker/pool/recycle_policy.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/captured_run.hpp"
#include "base/proc_stat.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "gpu/nvidia_smi.hpp"

namespace trun::pool {
namespace {

// nvidia-smi can take longer than a task. It gets this much, and a tenth of the worker's life.
constexpr Duration asking_allowance = 2s;
constexpr int life_per_asking = 10;
constexpr Duration asking_timeout = 10s;
constexpr int ancestors_max = 64;

/// Tells whether `pid` is this process, or one that a task has started.
bool is_own(pid_t pid) {
  for (int step = 0; step < ancestors_max && pid > 0; ++step) {
    if (pid == ::getpid()) return true;
    pid = read_proc_stat(pid).value_or(ProcStat{}).parent;
  }
  return false;
}

/// Throws Error with the reason why it cannot tell.
std::uint64_t ask_for_gpu_bytes() {
  const auto program = find_in_path("nvidia-smi", environment_value("PATH"));
  if (!program) throw Error(ErrorCode::not_found, "is not on PATH");
  const CapturedRun run =
      run_captured({*program, nvidia_smi::process_memory_command()}, asking_timeout);
  if (run.start_error != 0) throw Error(ErrorCode::cannot_run, "cannot be run");
  if (run.wait_status != 0) throw Error(ErrorCode::system, describe_exit(run.wait_status));
  std::uint64_t bytes = 0;
  for (const nvidia_smi::ProcessMemory& process : nvidia_smi::parse_process_memory(run.out)) {
    if (!is_own(static_cast<pid_t>(process.pid))) continue;
    if (!process.bytes)
      throw Error(ErrorCode::system, "gives the use as " + quote(process.printed));
    bytes += *process.bytes;
  }
  return bytes;
}

}  // namespace

RecyclePolicy::RecyclePolicy(const PoolSettings& settings) : settings_(settings) {
  if (settings.rss_bytes_max == 0) return;
  memory_file_ = open_file("/proc/self/statm", O_RDONLY);
  if (!memory_file_) throw_errno("--max-rss cannot read /proc/self/statm");
}

bool RecyclePolicy::is_due() {
  ++tasks_;
  return tasks_ == settings_.recycle_after ||
         passes(resident_bytes(), settings_.rss_bytes_max, "--max-rss") ||
         passes(gpu_bytes(), settings_.gpu_bytes_max, "--max-gpu-memory");
}

bool RecyclePolicy::passes(std::uint64_t bytes, std::uint64_t limit, const char* flag) const {
  if (bytes <= limit) return false;
  if (!settings_.quiet) {
    say(formatted("replacing this worker: it holds {} after {}, and {} is {}", format_bytes(bytes),
                  count_of(tasks_, "task"), flag, format_bytes(limit)));
  }
  return true;
}

std::uint64_t RecyclePolicy::resident_bytes() const {
  if (!memory_file_) return 0;
  std::array<char, 256> text{};
  if (::pread(memory_file_.get(), text.data(), text.size() - 1, 0) <= 0) return 0;
  const std::uint64_t pages = parse_unsigned(split_words(text.data()).at(1)).value_or(0);
  return pages * static_cast<std::uint64_t>(::getpagesize());
}

std::uint64_t RecyclePolicy::gpu_bytes() {
  if (settings_.gpu_bytes_max == 0) return 0;
  const Instant began = Clock::now();
  if (spent_asking_ > asking_allowance + (began - born_) / life_per_asking) return 0;
  std::uint64_t bytes = 0;
  try {
    bytes = ask_for_gpu_bytes();
  } catch (const Error& error) {
    if (!has_warned_) {
      has_warned_ = true;
      say(std::string("--max-gpu-memory cannot be checked here: nvidia-smi ") + error.what());
    }
  }
  spent_asking_ += Clock::now() - began;
  return bytes;
}

}  // namespace trun::pool
