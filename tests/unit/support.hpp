#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <optional>
#include <ostream>
#include <string>
#include <variant>

#include "base/error.hpp"
#include "base/text.hpp"
#include "transport/protocol/rank.hpp"

namespace trun {

/// The message of the Error that `action` throws, or "" if it throws none.
std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline std::vector<Rank> ranks_of(std::initializer_list<std::uint32_t> numbers) {
  std::vector<Rank> ranks;
  for (const std::uint32_t number : numbers) ranks.push_back(Rank{number});
  return ranks;
}

template <class Wanted>
std::size_t count_holding(const auto& variants) {
  const auto holds = [](const auto& each) { return std::holds_alternative<Wanted>(each); };
  return static_cast<std::size_t>(std::ranges::count_if(variants, holds));
}

/// Returns the first `Wanted` that one of the actions carries in `member`.
template <class Wanted, class Member, class Carrier>
std::optional<Wanted> find_inside(const auto& actions, Member Carrier::* member) {
  for (const auto& action : actions) {
    const auto* carrier = std::get_if<Carrier>(&action);
    if (carrier == nullptr) continue;
    if (const auto* wanted = std::get_if<Wanted>(&(carrier->*member))) return *wanted;
  }
  return std::nullopt;
}

inline void check_mentions(const std::string& text, const std::string& piece) {
  CHECK_MESSAGE(contains(text, piece), "'", piece, "' is not in '", text, "'");
}

}  // namespace trun
