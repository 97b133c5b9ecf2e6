#include "orchestrator/agent/ranks/binding.hpp"

#include <span>

#include "tests/unit/support.hpp"
#include "transport/protocol/agent/ranks.hpp"

namespace trun {
namespace {

using Shares = std::vector<std::vector<std::uint32_t>>;

TEST_CASE("ranks are bound near their GPUs, or dealt over the NUMA nodes") {
  const std::vector<Cpu> cpus{{0, 0}, {4, 0}, {1, 0}, {5, 0}, {2, 1}, {6, 1}};
  const std::vector<std::optional<std::uint32_t>> gpus{1, 0, 0, std::nullopt};
  CHECK(share_cpus(Binding::automatic, cpus, gpus) ==
        Shares{{2, 6}, {0, 4, 1, 5}, {0, 4, 1, 5}, {}});
  CHECK(share_cpus(Binding::core, cpus, gpus) == Shares{{2}, {0, 4}, {1, 5}, {6}});
  CHECK(share_cpus(Binding::automatic, cpus, std::span(gpus).subspan(1, 2)) == Shares(2));
  CHECK(share_cpus(Binding::none, cpus, gpus) == Shares(4));
  const std::vector<std::optional<std::uint32_t>> without(3);
  CHECK(share_cpus(Binding::numa, cpus, without) == Shares{{0, 4, 1, 5}, {0, 4, 1, 5}, {2, 6}});
  CHECK(share_cpus(Binding::core, std::span(cpus).first(2), without) == Shares{{0}, {0}, {4}});
}

}  // namespace

}  // namespace trun
