#include "worker/core/core.hpp"

#include <algorithm>
#include <map>

#include "transport/process.hpp"
#include "transport/secret.hpp"
#include "transport/text.hpp"

namespace trun::worker {
namespace {

std::string show(const std::string& bytes) {
  constexpr std::size_t bytes_shown_max = 100;
  const std::string start = bytes.substr(0, bytes_shown_max);
  const std::string more = start.size() < bytes.size() ? "..." : "";
  if (!start.empty() && printable(start) == start) return start + more;
  return formatted("{} (hex {}{})", count_of(bytes.size(), "byte"), to_hex(start), more);
}

}  // namespace

Core::Core(Settings settings) : Core(std::move(settings), RankIdentity::from_environment()) {}

Core::Core(Settings settings, const std::optional<RankIdentity>& identity)
    : identity_(identity.value_or(RankIdentity{})),
      timeout_(settings.timeout),
      supervisor_(identity, std::move(settings.interrupted)),
      gpu_(find_own_gpu(identity_, settings.backend == TRUN_BACKEND_NCCL ||
                                       (!identity && settings.backend == TRUN_BACKEND_AUTO))) {
  try {
    join(settings);
  } catch (...) {
    break_with(current_fault());
  }
}

Core::~Core() {
  take_leave();
  if (device_) device_->finish();
}

void Core::join(const Settings& settings) {
  supervisor_.set_timeout(timeout_);
  const Rank rank = identity_.rank;
  const std::string host = environment_value("TRUN_HOST");
  Card card{.host = host.empty() ? machine_name() : host,
            .node = identity_.node_rank,
            .kernel = read_file("/proc/sys/kernel/random/boot_id", 100).value_or("").substr(0, 8),
            .mark = std::stoull(random_hex(8), nullptr, 16) | 1,
            .key = rank == 0 ? random_hex(TcpMesh::key_bytes / 2) : "",
            .backend = static_cast<std::uint8_t>(settings.backend),
            .gpu = gpu_ ? gpu_->name : ""};
  Descriptor listener;
  Descriptor memory;
  if (identity_.world_size > 1) {
    std::tie(listener, card.endpoint) = listen_for_ranks();
    if (identity_.local_rank == 0) memory = HostMemory::create(card.mark);
    if (memory) card.memory_path = HostMemory::path_of(memory);
  }
  const Signature joining{.collective = Collective::join};
  roster_ = Roster(supervisor_.call(joining, encode(card)));
  supervisor_.set_group(roster_[0].mark);
  reason_for_cpu_ = roster_.reason_for_cpu();

  std::unique_ptr<HostMemory> shared = Fabric::map_memory(roster_, rank);
  Readiness own{.shares_memory = shared != nullptr};
  try {
    if (uses_nccl()) {
      device_ = open_device(gpu_ ? std::optional(gpu_->index) : std::nullopt, settings.python_path,
                            supervisor_);
      if (rank == 0) own.nccl_id = device_->make_id();
    }
  } catch (const DeviceError& error) {
    own.lacking = error.reason;
  }
  std::vector<Readiness> all;
  for (const std::string& each : supervisor_.call(joining, encode(own))) {
    all.push_back(WireReader(each).read<Readiness>());
  }
  roster_.check(all);

  cpu_ = std::make_unique<CpuBackend>(
      Fabric::Parts{roster_, all, rank, std::move(shared), std::move(listener), supervisor_});
  if (!device_) return;
  supervisor_.begin(nullptr);
  device_->connect(all.front().nccl_id, rank, identity_.world_size);
  supervisor_.finish();
}

void Core::prepare(std::optional<Duration> timeout) {
  if (broken_) {
    throw Fault{broken_->status == TRUN_ERROR_INTERRUPTED ? TRUN_ERROR_USAGE : broken_->status,
                "this Worker has failed and cannot go on: " + broken_->message, broken_->ranks};
  }
  supervisor_.set_timeout(timeout ? timeout : timeout_);
}

std::vector<std::string> Core::meet(Signature signature, std::string payload,
                                    std::optional<Duration> timeout) {
  prepare(timeout);
  try {
    return supervisor_.call(std::move(signature), std::move(payload));
  } catch (const Fault& fault) {
    if (fault.status == TRUN_ERROR_INTERRUPTED) break_with(fault);
    throw;  // The rendezvous keeps the ranks in step through its own verdicts.
  } catch (...) {
    break_with(current_fault());
  }
}

void Core::require_equal(const std::vector<std::string>& values) {
  std::map<std::string_view, std::vector<Rank>> holders;
  for (Rank rank = 0; rank < values.size(); ++rank) holders[values[rank]].push_back(rank);
  if (holders.size() == 1) return;
  std::vector<std::vector<Rank>> sides;
  sides.reserve(holders.size());
  for (auto& [value, ranks] : holders) sides.push_back(std::move(ranks));
  std::ranges::sort(sides, [](const auto& a, const auto& b) {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  });
  Fault fault{TRUN_ERROR_MISMATCH, ""};
  std::vector<std::string> claims;
  for (const std::vector<Rank>& side : sides) {
    if (!claims.empty()) fault.ranks.insert(fault.ranks.end(), side.begin(), side.end());
    claims.push_back(formatted("{} {}",
                               side.size() == 1 ? roster_.who(side.front()) + " has"
                                                : "ranks " + format_ranges(side) + " have",
                               show(values[side.front()])));
  }
  std::ranges::sort(fault.ranks);
  fault.message = "ranks disagree in consensus: " + list_some(claims);
  supervisor_.tell(fault);
  throw Fault(std::move(fault));
}

void Core::run(const Request& request, std::optional<Duration> timeout) {
  prepare(timeout);
  if (request.operation.on_gpu && !device_) {
    throw Fault{TRUN_ERROR_USAGE,
                formatted("{} needs the NCCL back end, and this Worker's is cpu because {}; copy "
                          "the data to the host",
                          describe(request), *reason_for_cpu_)};
  }
  std::optional<Fault> disagreement;
  try {
    supervisor_.begin(&request);
    disagreement = cpu_->run(request);
    if (!disagreement && request.operation.on_gpu && request.operation.count > 0) {
      device_->run(request);
    }
    supervisor_.finish();
  } catch (...) {
    break_with(current_fault());
  }
  if (!disagreement) return;
  supervisor_.tell(*disagreement);
  throw Fault(std::move(*disagreement));
}

Fault Core::current_fault() {
  try {
    try {
      throw;
    } catch (const LinkLost& lost) {
      return supervisor_.explain(
          {TRUN_ERROR_PEER,
           formatted("{} lost its connection to {}: {}", roster_.who(identity_.rank),
                     roster_.who(lost.peer), lost.reason),
           {lost.peer}},
          lost.peer);
    } catch (const DeviceError& error) {
      return supervisor_.explain(
          {TRUN_ERROR_BACKEND, roster_.who(identity_.rank) + ": " + error.reason, {identity_.rank}},
          std::nullopt);
    }
  } catch (const Fault& fault) {
    return fault;
  } catch (const AgentGone& error) {
    return {TRUN_ERROR_PEER, error.what()};
  } catch (const std::exception& error) {
    return {TRUN_ERROR_SYSTEM, error.what()};
  }
}

void Core::break_with(const Fault& fault) {
  broken_ = fault;
  supervisor_.close(&fault);
  cpu_.reset();
  device_.reset();
  throw Fault(fault);
}

}  // namespace trun::worker
