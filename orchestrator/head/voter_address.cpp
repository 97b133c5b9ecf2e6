#include "orchestrator/head/voter_address.hpp"

#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "orchestrator/plan/addresses.hpp"

namespace trun {

std::string address_near(const std::vector<InterfaceAddress>& own,
                         const std::vector<UseSource>& others, const JobSpec& spec) {
  const auto merit = [&](const InterfaceAddress& each) {
    const NetworkRule network =
        NetworkRule::parse(formatted("{}/{}", each.address, each.prefix_length));
    const bool is_shared = std::ranges::any_of(others, [&](const UseSource& other) {
      return network.matches({.address = other.address});
    });
    const bool is_wanted = spec.network && spec.network->matches(each);
    // A bridge such as Docker's has the same address on every machine.
    const bool is_unique = std::ranges::count(others, each.address, &UseSource::address) == 0;
    return std::tuple(is_wanted, each.interface != "lo", is_unique, is_shared, each.carries_ssh);
  };
  return std::ranges::max(own, {}, merit).address;
}

}  // namespace trun
