#include "orchestrator/job/file_sources.hpp"

#include <algorithm>
#include <utility>

namespace trun {
namespace {

// Each link adds a delay, so past this many hosts each one feeds a chain of its own.
constexpr std::size_t chain_hosts_max = 32;

}  // namespace

std::vector<std::pair<HostIndex, UseSource>> FileSources::answer(
    const std::map<HostIndex, UseSource>& ports) {
  const auto can_serve = [&](HostIndex host) { return ports.contains(host); };
  std::vector<std::pair<HostIndex, UseSource>> answers;
  for (const auto& [host, shipment] : std::exchange(asked_, {})) {
    std::vector<HostIndex>& chain = chains_[shipment];
    // A host that asks again has ended its earlier part, and must not wait for those behind it.
    if (std::ranges::count(chain, host) > 0) chain.clear();
    std::erase_if(chain, std::not_fn(can_serve));
    UseSource source;
    if (!chain.empty()) {
      source =
          ports.at(chain[chain.size() - (chain.size() < chain_hosts_max ? 1 : chain_hosts_max)]);
    } else if (const auto first = std::ranges::find_if(complete_, can_serve);
               first != complete_.end()) {
      source = ports.at(*first);
    }
    chain.push_back(host);
    answers.emplace_back(host, std::move(source));
  }
  return answers;
}

}  // namespace trun
