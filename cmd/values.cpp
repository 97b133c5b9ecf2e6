#include "cmd/values.hpp"

#include <algorithm>

#include "orchestrator/hosts/host.hpp"
#include "transport/text.hpp"

namespace trun {

std::uint32_t parse_count(const std::string& text, std::uint32_t low, std::uint32_t high) {
  const auto number = parse_unsigned(text);
  if (!number || *number < low || *number > high) {
    throw UsageError(
        formatted("{} is not a whole number from {} to the limit of {}", quote(text), low, high));
  }
  return static_cast<std::uint32_t>(*number);
}

std::size_t parse_choice(const std::string& text, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    throw UsageError(formatted("{} is not one of {}", quote(text), join(choices, ", ")));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

std::vector<bool> parse_rank_list(const std::string& text) {
  std::vector<bool> chosen;
  for (const std::string_view item : split(text, ',')) {
    const auto ends = split(trim(item), '-');
    const auto first = parse_unsigned(ends.front());
    const auto last = parse_unsigned(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= ranks_max) {
      throw UsageError(formatted("{} is not a list of ranks such as 0,4-7, each below {}",
                                 quote(text), ranks_max));
    }
    chosen.resize(std::max(chosen.size(), *last + 1));
    std::fill_n(chosen.begin() + static_cast<std::ptrdiff_t>(*first), *last - *first + 1, true);
  }
  return chosen;
}

}  // namespace trun
