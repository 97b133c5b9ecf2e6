#include "worker/core/own_gpu.hpp"

#include <cstdlib>

#include "base/process.hpp"
#include "base/text.hpp"
#include "worker/core/device.hpp"

namespace trun::worker {

std::optional<OwnGpu> find_own_gpu(const RankIdentity& identity, bool ask_driver) {
  const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");
  if (mask != nullptr && *mask == '\0') return std::nullopt;
  auto index = parse_unsigned(split(environment_value("TRUN_GPUS"), ',').front());
  if (const int count = !index && ask_driver ? count_gpus() : 0; count > 0) {
    index = identity.local_rank % static_cast<std::uint32_t>(count);
  }
  if (!index) return std::nullopt;

  std::string device = std::to_string(*index);
  if (mask != nullptr) {
    // A wrapper script may have narrowed the mask to this rank's own GPU.
    const auto visible = split(mask, ',');
    *index %= visible.size();
    device = visible[*index];
  }
  // These two are NCCL's ways to put several ranks on one GPU.
  const std::string host = environment_value("NCCL_MULTI_RANK_GPU_ENABLE") == "1"
                               ? std::to_string(identity.rank)
                               : environment_value("NCCL_HOSTID");
  return OwnGpu{static_cast<int>(*index), formatted("{} {} {}", identity.node_rank, host, device)};
}

}  // namespace trun::worker
