#include "worker/core/core.hpp"

#include <algorithm>
#include <map>

#include "base/process.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "worker/core/status.hpp"

namespace trun::worker {
namespace {

std::string show(const std::string& bytes) {
  constexpr std::size_t bytes_shown_max = 100;
  const std::string start = bytes.substr(0, bytes_shown_max);
  const std::string more = start.size() < bytes.size() ? "..." : "";
  if (!start.empty() && printable(start) == start) return start + more;
  return formatted("{} (hex {}{})", count_of(bytes.size(), "byte"), to_hex(start), more);
}

void refuse_during_capture(const std::string& call, void* stream) {
  if (!is_capturing_graph(stream)) return;
  throw UsageError(call + " cannot wait while its stream is captured into a CUDA graph",
                   "pass wait=False, and synchronize after the graph's launch");
}

}  // namespace

void Core::or_break(const auto& action) {
  try {
    action();
  } catch (const std::exception& thrown) {
    break_with(thrown);
  }
}

Core::Core(WorkerSettings settings) : Core(std::move(settings), RankIdentity::from_environment()) {}

Core::Core(WorkerSettings settings, const std::optional<RankIdentity>& identity)
    : identity_(identity.value_or(RankIdentity{})),
      timeout_(settings.timeout),
      supervisor_(identity, std::move(settings.interrupted)),
      gpu_(find_own_gpu(identity_, settings.backend == TRUN_BACKEND_NCCL ||
                                       (!identity && settings.backend == TRUN_BACKEND_AUTO))) {
  or_break([&] { join(settings, identity); });
}

// NOLINTNEXTLINE(bugprone-exception-escape): std::visit throws only for a variant without a value.
Core::~Core() {
  report_exit();
  if (device() != nullptr) device()->finish();
}

void Core::abandon() { nccl_.reset(); }

void Core::join(const WorkerSettings& settings, const std::optional<RankIdentity>& identity) {
  supervisor_.set_timeout(timeout_);
  const Rank rank = identity_.rank;
  const std::string host = environment_value("TRUN_HOST");
  RankInfo info{
      .host = host.empty() ? machine_name() : host,
      .node = identity_.node_rank,
      .kernel = read_file("/proc/sys/kernel/random/boot_id", 100).value_or("").substr(0, 8),
      .mark = std::stoull(random_hex(8), nullptr, 16) | 1,
      .key = rank == 0 ? random_hex(TcpMesh::key_bytes / 2) : "",
      .backend = static_cast<std::uint8_t>(settings.backend),
      .gpu = gpu_ ? gpu_->name : "",
      .can_defer_nccl = settings.backend == TRUN_BACKEND_AUTO};
  Descriptor listener;
  Descriptor memory;
  if (identity_.world_size > 1) {
    std::tie(listener, info.endpoint) = listen_for_ranks();
    if (identity_.local_rank == 0) memory = HostMemory::create(info.mark);
    if (memory) info.memory_path = HostMemory::path_of(memory);
  }
  const Signature joining{.collective = Collective::join};
  roster_ = Roster(payloads_of(supervisor_.call(joining, encode(info))));
  supervisor_.set_group(roster_[Rank{0}].mark);
  reason_for_cpu_ = roster_.reason_for_cpu();

  if (uses_nccl()) {
    // The marks are odd, so no other group has this number.
    const std::uint64_t queue_group = roster_[Rank{0}].mark - 1;
    nccl_ = std::make_unique<GpuBackend>(
        DeviceSettings{gpu_ ? std::optional(gpu_->index) : std::nullopt, settings.python_path,
                       identity, roster_.who(rank), queue_group},
        roster_, supervisor_);
  }
  const bool starts_nccl = nccl_ && !roster_.defers_nccl();
  std::unique_ptr<HostMemory> shared = Fabric::map_memory(roster_, rank);
  Readiness own = starts_nccl ? nccl_->prepare() : Readiness{};
  own.shares_memory = shared != nullptr;
  const std::vector<Readiness> all =
      roster_.read_readiness(payloads_of(supervisor_.call(joining, encode(own))));

  cpu_ = std::make_unique<CpuBackend>(
      Fabric::Parts{roster_, all, rank, std::move(shared), std::move(listener), supervisor_});
  if (!starts_nccl) return;
  supervisor_.begin(nullptr);
  nccl_->connect_all(all);
  supervisor_.finish();
}

void Core::prepare(std::optional<Duration> timeout) {
  if (broken_) {
    const bool was_interrupted = broken_->code() == ErrorCode::interrupted;
    throw Error(was_interrupted ? ErrorCode::usage : broken_->code(),
                "this Worker has failed and cannot go on: " + broken_->message(), broken_->hint(),
                broken_->ranks());
  }
  supervisor_.set_timeout(timeout ? timeout : timeout_);
  if (device() != nullptr) or_break([this] { device()->check_queued_calls(); });
}

std::vector<std::string> Core::meet(Signature signature, std::string payload,
                                    std::optional<Duration> timeout) {
  prepare(timeout);
  Answer answer;
  or_break([&] { answer = supervisor_.call(std::move(signature), std::move(payload)); });
  // A failure that the rendezvous reports leaves the ranks in step, so it does not break the
  // Worker.
  return payloads_of(std::move(answer));
}

void Core::require_equal(const std::vector<std::string>& values) {
  std::map<std::string_view, std::vector<Rank>> holders;
  for (Rank rank{}; rank < values.size(); ++rank) holders[values[rank]].push_back(rank);
  if (holders.size() == 1) return;
  std::vector<std::vector<Rank>> sides;
  sides.reserve(holders.size());
  for (auto& [value, ranks] : holders) sides.push_back(std::move(ranks));
  std::ranges::sort(sides, [](const auto& a, const auto& b) {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  });
  std::vector<Rank> minority;
  std::vector<std::string> claims;
  for (const std::vector<Rank>& side : sides) {
    if (!claims.empty()) minority.insert(minority.end(), side.begin(), side.end());
    claims.push_back(formatted("{} {}",
                               side.size() == 1 ? roster_.who(side.front()) + " has"
                                                : "ranks " + format_ranges(side) + " have",
                               show(values[side.front()])));
  }
  std::ranges::sort(minority);
  const std::string message = "ranks disagree in consensus: " + list_some(claims);
  report_and_throw(Error(ErrorCode::mismatch, message, {}, std::move(minority)));
}

void Core::run(const BufferCall& request, std::optional<Duration> timeout) {
  prepare(timeout);
  if (request.operation.on_gpu) {
    require_own_gpu(request);
    refuse_during_capture(describe(request), request.stream);
  }
  std::optional<Error> disagreement;
  or_break([&] {
    supervisor_.begin(&request);
    disagreement = cpu_->run(request);
    if (!disagreement && request.operation.on_gpu) {
      if (!nccl_->is_connected_for(request)) nccl_->connect_for(request, *cpu_);
      device()->run(request);
    }
    supervisor_.finish();
  });
  if (disagreement) report_and_throw(*disagreement);
}

void Core::queue(const BufferCall& request, std::optional<Duration> timeout) {
  prepare(timeout);
  require_own_gpu(request);
  const bool is_connected = nccl_->is_connected_for(request);
  if (!is_connected && is_capturing_graph(request.stream)) {
    throw UsageError(describe(request) + ": NCCL cannot start while a CUDA graph is captured",
                     "make the same call once before the capture");
  }
  or_break([&] {
    if (!is_connected) {
      supervisor_.begin(&request);
      nccl_->connect_for(request, *cpu_);
      supervisor_.finish();
    }
    supervisor_.begin_own_call(&request);
    device()->queue(request, timeout ? timeout : timeout_);
  });
}

void Core::synchronize(void* stream, std::optional<Duration> timeout) {
  prepare(timeout);
  if (device() == nullptr) return;
  refuse_during_capture("synchronize", stream);
  or_break([&] {
    supervisor_.begin_own_call(nullptr);
    device()->synchronize(stream, timeout, timeout_);
  });
}

void* Core::nccl_communicator() {
  prepare(std::nullopt);
  require_nccl("nccl_comm", "");
  void* communicator = nullptr;
  or_break([&] {
    if (const BufferCall any_collective; !nccl_->is_connected_for(any_collective)) {
      supervisor_.begin(nullptr);
      nccl_->connect_for(any_collective, *cpu_);
      supervisor_.finish();
    }
    communicator = device()->lend_communicator();
  });
  return communicator;
}

void Core::require_nccl(const std::string& call, std::string_view remedy) const {
  if (nccl_) return;
  throw UsageError(formatted("{} needs the NCCL back end, and this Worker's is cpu because {}{}",
                             call, reason_for_cpu_.value(), remedy));
}

void Core::require_own_gpu(const BufferCall& request) const {
  if (!nccl_) require_nccl(describe(request), "; copy the data to the host");
  const int own = gpu_.value().index;
  std::optional<int> other = other_gpu_holding(request.input, own);
  if (!other && request.output != request.input) other = other_gpu_holding(request.output, own);
  if (!other) return;
  throw UsageError(formatted("{}: the buffer is on GPU {}, but this rank's is GPU {}",
                             describe(request), *other, own),
                   "choose the Worker's device before you allocate");
}

void Core::report_and_throw(const Error& error) {
  supervisor_.report_failure(error);
  throw Error(error);
}

Error Core::explain(const Error& error) {
  const Rank own = identity_.rank;
  if (error.code() == ErrorCode::link_lost) {
    const Rank peer = error.ranks().front();
    const std::string message = formatted("{} lost its connection to {}: {}", roster_.who(own),
                                          roster_.who(peer), error.text());
    return supervisor_.explain(Error(ErrorCode::peer, message, {}, {peer}), peer);
  }
  if (error.code() == ErrorCode::device) {
    const std::string message = roster_.who(own) + ": " + error.text();
    return supervisor_.explain(Error(ErrorCode::backend, message, {}, {own}), std::nullopt);
  }
  return error;
}

void Core::break_with(const std::exception& thrown) {
  const Error& error = broken_.emplace(explain(as_error(thrown)));
  supervisor_.close(&error);
  cpu_.reset();
  if (device() != nullptr) device()->abort(error);
  nccl_.reset();
  throw Error(error);
}

}  // namespace trun::worker
