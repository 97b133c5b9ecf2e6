#include "worker/pool/wear.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "transport/text.hpp"
#include "transport/wait_status.hpp"
#include "worker/pool/captured_run.hpp"

namespace trun::pool {
namespace {

// nvidia-smi can take longer than a task. It gets this much, and a tenth of the worker's life.
constexpr Duration asking_allowance = 2s;
constexpr int life_per_asking = 10;
constexpr Duration asking_timeout = 10s;
constexpr int ancestors_max = 64;

/// Whether it is this process, or one that a task has started.
bool is_own(std::uint64_t pid) {
  for (int step = 0; step < ancestors_max && pid > 0; ++step) {
    if (pid == static_cast<std::uint64_t>(::getpid())) return true;
    const std::string stat = read_file(formatted("/proc/{}/stat", pid), 4096).value_or("");
    const auto fields = split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
    pid = fields.size() > 1 ? parse_unsigned(fields[1]).value_or(0) : 0;
  }
  return false;
}

/// Throws Error with the reason why it cannot tell.
std::uint64_t ask_for_gpu_bytes() {
  const auto program = find_in_path("nvidia-smi", environment_value("PATH"));
  if (!program) throw Error(exit_status::not_found, "is not on PATH");
  Relay unused;
  const CapturedRun run = run_captured(
      {*program,
       {"nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"}},
      asking_timeout, unused);
  if (run.start_error != 0) throw Error(exit_status::cannot_run, "cannot be run");
  if (run.wait_status != 0) throw Error(exit_status::host, describe_exit(run.wait_status));
  std::uint64_t mebibytes = 0;
  for (const std::string_view line : split(run.out, '\n')) {
    const auto fields = split(line, ',');
    if (fields.size() != 2 || !is_own(parse_unsigned(trim(fields[0])).value_or(0))) continue;
    const auto used = parse_unsigned(trim(fields[1]));
    if (!used) throw Error(exit_status::host, "gives the use as " + quote(trim(fields[1])));
    mebibytes += *used;
  }
  return mebibytes << 20;
}

}  // namespace

Wear::Wear(const Settings& settings) : settings_(settings) {
  if (settings.rss_bytes_max == 0) return;
  memory_file_ = open_file("/proc/self/statm", O_RDONLY);
  if (!memory_file_) throw_errno("--max-rss cannot read /proc/self/statm");
}

bool Wear::is_worn_out() {
  return ++tasks_ == settings_.recycle_after ||
         passes(resident_bytes(), settings_.rss_bytes_max, "--max-rss") ||
         passes(gpu_bytes(), settings_.gpu_bytes_max, "--max-gpu-memory");
}

bool Wear::passes(std::uint64_t bytes, std::uint64_t limit, const char* flag) const {
  if (bytes <= limit) return false;
  if (!settings_.quiet) {
    say(formatted("replacing this worker: it holds {} after {}, and {} is {}", format_bytes(bytes),
                  count_of(tasks_, "task"), flag, format_bytes(limit)));
  }
  return true;
}

std::uint64_t Wear::resident_bytes() const {
  if (!memory_file_) return 0;
  std::array<char, 256> text{};
  if (::pread(memory_file_.get(), text.data(), text.size() - 1, 0) <= 0) return 0;
  const std::uint64_t pages = parse_unsigned(split_words(text.data()).at(1)).value_or(0);
  return pages * static_cast<std::uint64_t>(::getpagesize());
}

std::uint64_t Wear::gpu_bytes() {
  if (settings_.gpu_bytes_max == 0) return 0;
  const Instant began = Clock::now();
  if (spent_asking_ > asking_allowance + (began - born_) / life_per_asking) return 0;
  std::uint64_t bytes = 0;
  try {
    bytes = ask_for_gpu_bytes();
  } catch (const Error& error) {
    if (!std::exchange(has_warned_, true)) {
      say(std::string("--max-gpu-memory cannot be checked here: nvidia-smi ") + error.what());
    }
  }
  spent_asking_ += Clock::now() - began;
  return bytes;
}

}  // namespace trun::pool
