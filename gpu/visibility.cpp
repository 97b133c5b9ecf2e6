#include "gpu/visibility.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {

std::vector<VisibleGpu> visible_gpus(const std::vector<Gpu>& present,
                                     const std::optional<std::string>& mask) {
  std::vector<VisibleGpu> visible;
  if (!mask) {
    for (const Gpu& gpu : present) visible.push_back({gpu.index, std::to_string(gpu.index)});
    return visible;
  }
  for (const std::string_view untrimmed : split(*mask, ',')) {
    const std::string entry(trim(untrimmed));
    if (entry.starts_with("MIG-") && !present.empty()) {
      visible.push_back({static_cast<std::uint32_t>(visible.size()), entry});
      continue;
    }
    const auto gpu = std::ranges::find_if(present, [&](const Gpu& each) {
      return entry.starts_with("GPU-") ? each.uuid.starts_with(entry)
                                       : parse_unsigned(entry) == each.index;
    });
    if (gpu == present.end() || std::ranges::count(visible, gpu->index, &VisibleGpu::index) > 0)
      break;
    visible.push_back({gpu->index, entry});
  }
  return visible;
}

}  // namespace trun
