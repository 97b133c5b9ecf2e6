#include "worker/core/gpu_backend.hpp"

namespace trun::worker {
namespace {

constexpr std::size_t nccl_id_bytes = 128;

}  // namespace

GpuBackend::GpuBackend(DeviceSettings settings, const Roster& roster, Supervisor& supervisor)
    : settings_(std::move(settings)),
      rank_(settings_.identity.value_or(RankIdentity{}).rank),
      roster_(roster),
      supervisor_(supervisor) {}

Readiness GpuBackend::prepare() try {
  if (!device_) device_ = open_device(settings_, supervisor_);
  return {.nccl_id = rank_ == 0 ? device_->make_id() : ""};
} catch (const Error& error) {
  return {.lacking = error.text()};
}

void GpuBackend::connect_all(const std::vector<Readiness>& all) {
  device_->connect({{std::nullopt, all.front().nccl_id}});
}

bool GpuBackend::connects(const Members& members) const {
  return device_ && device_->connects(members);
}

bool GpuBackend::is_connected_for(const BufferCall& request) const {
  const Operation& operation = request.operation;
  if (!operation.is_message()) return connects(std::nullopt);
  return (!operation.sends() || connects(Route{rank_, request.to})) &&
         (!operation.receives() || connects(Route{request.from, rank_}));
}

void GpuBackend::connect_for(const BufferCall& request, CpuBackend& cpu) {
  if (request.operation.is_message()) return connect_routes(request, cpu);
  const Signature starting{.collective = Collective::allgather, .name = "starting NCCL"};
  connect_all(roster_.read_readiness(payloads_of(supervisor_.call(starting, encode(prepare())))));
}

/// The other ranks may never use a GPU's memory, so a message that comes before any collective gets
/// a communicator of its two ends. The sender makes the id.
void GpuBackend::connect_routes(const BufferCall& message, CpuBackend& cpu) {
  if (!device_) device_ = open_device(settings_, supervisor_);
  const auto pass = [&](OperationKind kind, std::string& id) {
    auto* const bytes = reinterpret_cast<std::byte*>(id.data());
    const Operation operation{.kind = kind, .type = TRUN_UINT8, .count = nccl_id_bytes};
    static_cast<void>(cpu.run({operation, bytes, bytes, message.to, message.from}));
  };
  std::map<Members, std::string> ids;
  if (const Route out{rank_, message.to}; message.operation.sends() && !connects(out)) {
    ids[out] = device_->make_id();
    if (message.to != rank_) pass(OperationKind::send, ids[out]);
  }
  const Route in{message.from, rank_};
  if (message.operation.receives() && message.from != rank_ && !connects(in)) {
    ids[in].resize(nccl_id_bytes);
    pass(OperationKind::recv, ids[in]);
  }
  device_->connect(ids);
}

}  // namespace trun::worker
