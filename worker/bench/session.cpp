#include "worker/bench/session.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/descriptor.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace trun::bench {
namespace {

class PlainMemory final : public Memory {
 public:
  [[nodiscard]] std::string name() const override { return "CPU"; }
  [[nodiscard]] std::string library() const override { return ""; }

  Buffer allocate(std::size_t bytes) override {
    const std::size_t size = std::max<std::size_t>(bytes, 1);
    void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw_errno("cannot allocate " + format_bytes(bytes));
    ::madvise(start, size, MADV_HUGEPAGE);  // NumPy does this too for large arrays.
    return {static_cast<std::byte*>(start), [size](std::byte* data) { ::munmap(data, size); }};
  }
  void write(std::byte* to, ConstBytes from) override { std::memcpy(to, from.data(), from.size()); }
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void read(Bytes to, const std::byte* from) override { std::memcpy(to.data(), from, to.size()); }
};

BenchSettings read_settings() {
  const std::string bytes = from_hex(environment_value(settings_variable)).value_or("");
  if (bytes.empty()) throw UsageError("this program is a part of trun bench; run that instead");
  return WireReader(bytes).read<BenchSettings>();
}

/// Refuses a sweep that would have the kernel kill something for memory.
void check_memory(const Session& session) {
  const std::string facts = read_file("/proc/meminfo", 65536).value_or("");
  const auto words = split_words(facts);
  const auto label = std::ranges::find(words, "MemAvailable:");
  if (label == words.end() || session.settings.sizes.empty()) return;
  const std::uint64_t available = parse_unsigned(label[1]).value_or(0) * 1024;
  const std::uint64_t needed = 2 * session.settings.sizes.back() *
                               static_cast<std::uint64_t>(trun_local_world_size(session.worker));
  if (needed <= available) return;
  throw UsageError(formatted("the buffers need {} on this host, which has {} free; lower -e",
                             format_bytes(needed), format_bytes(available)));
}

std::vector<std::string> from_all(trun_worker* worker, const std::string& text) {
  trun_bytes_list* list = nullptr;
  check(trun_allgather_object(worker, text.data(), text.size(), &list, nullptr));
  std::vector<std::string> texts(trun_bytes_list_count(list));
  for (std::size_t rank = 0; rank < texts.size(); ++rank) {
    std::size_t size = 0;
    const void* data = trun_bytes_list_item(list, rank, &size);
    texts[rank].assign(static_cast<const char*>(data), size);
  }
  trun_bytes_list_free(list);
  return texts;
}

int measure(const std::function<std::unique_ptr<Memory>(int)>& gpu_memory) {
  BenchSettings settings = read_settings();
  trun_worker_options options{};
  options.size = sizeof options;
  options.backend = static_cast<trun_backend>(settings.backend);
  // A user with GPUs wants their figures, or else the reason why there are none.
  if (options.backend == TRUN_BACKEND_AUTO && !environment_value("TRUN_GPUS").empty()) {
    options.backend = TRUN_BACKEND_NCCL;
  }
  if (options.backend == TRUN_BACKEND_NCCL && !gpu_memory &&
      std::strcmp(program_invocation_short_name, gpu_program) != 0) {
    ::execlp(gpu_program, gpu_program, nullptr);
    throw_errno(formatted("cannot run {}, which needs glibc", gpu_program));
  }
  // nccl-tests' communicator blocks, which spares each call the thread that NCCL would start.
  ::setenv("NCCL_COMM_BLOCKING", "1", 0);
  trun_worker* worker = nullptr;
  check(trun_worker_create(&options, &worker));
  const bool on_gpu = std::string_view(trun_backend_name(worker)) == "nccl";
  const std::unique_ptr<Memory> memory =
      on_gpu ? gpu_memory(trun_device(worker)) : std::make_unique<PlainMemory>();
  if (on_gpu) settings.sizes = settings.gpu_sizes;
  Session session{settings, worker, *memory, on_gpu ? queued_on_gpu : on_host};
  if (!on_gpu) check_memory(session);
  session.hosts = from_all(worker, environment_value("TRUN_HOST"));
  session.devices = from_all(
      worker, on_gpu ? formatted("device {:2} {}", trun_device(worker), memory->name()) : "CPU");

  const std::uint64_t wrong = settings.pairs ? run_pairs(session) : run_sweep(session);
  const bool fails = wrong > 0 && session.rank() == 0;
  check(trun_worker_close(worker));
  if (!fails) return 0;
  throw Error(ErrorCode::mismatch,
              formatted("{} came out wrong; do not train on these hosts until you know why",
                        count_of(wrong, "element")));
}

int complain(const std::string& message, int status) {
  write_all(STDERR_FILENO, formatted("trun: {}: {}\n", environment_value("TRUN_HOST"), message));
  return status;
}

}  // namespace

int run_rank(const std::function<std::unique_ptr<Memory>(int)>& gpu_memory) {
  try {
    return measure(gpu_memory);
  } catch (const CallFailed& failed) {
    // The launcher knows of every other failure, and reports it once for all ranks.
    if (failed.status == TRUN_ERROR_SYSTEM)
      return complain(trun_error_message(), exit_status::host);
    if (failed.status == TRUN_ERROR_USAGE) return exit_status::usage;
    return failed.status == TRUN_ERROR_BACKEND ? exit_status::host : exit_status::collective;
  } catch (const Error& error) {
    return complain(error.what(), error.exit_status());
  }
}

void Session::combine(std::span<double> values, trun_op op) const {
  check(trun_allreduce(worker, values.data(), values.data(), values.size(), TRUN_FLOAT64, op,
                       &on_host));
}

double Session::combined(double value, trun_op op) const {
  combine({&value, 1}, op);
  return value;
}

void Session::print(std::string_view text) const {
  if (rank() == 0) write_all(STDOUT_FILENO, text);
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : printable(text, 1000)) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

}  // namespace trun::bench
