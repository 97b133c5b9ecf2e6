#include "cmd/values.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "orchestrator/plan/request.hpp"

namespace trun {

std::uint32_t parse_count(const std::string& text, std::uint32_t low, std::uint32_t high) {
  const auto number = parse_unsigned(text);
  if (!number || *number < low || *number > high) {
    throw UsageError(
        formatted("{} is not a whole number from {} to the limit of {}", quote(text), low, high));
  }
  return static_cast<std::uint32_t>(*number);
}

std::uint64_t parse_size(const std::string& text) {
  constexpr double size_max = 0x1p40;
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = lowercase(text.substr(digits));
  auto size = parse_decimal(text.substr(0, digits));
  for (const std::string letter : {"", "k", "m", "g", "t"}) {
    if (!size || *size > size_max) break;
    if (unit == letter || unit == letter + "b" || (!letter.empty() && unit == letter + "ib")) {
      return static_cast<std::uint64_t>(*size);
    }
    *size *= 1024;
  }
  throw UsageError(
      formatted("{} is not a size such as 8, 4K or 1.5G, up to the limit of 1T", quote(text)));
}

std::vector<std::string> parse_words(const std::string& text) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (const char letter : text) {
    const bool separates = open_quote == 0 && contains(" \t\n", {&letter, 1});
    const bool starts_word = !in_word && !separates;
    if (starts_word) words.emplace_back();
    in_word = !separates;
    if (open_quote == 0 ? letter == '\'' || letter == '"' : letter == open_quote) {
      open_quote = open_quote == 0 ? letter : '\0';
    } else if (!separates) {
      words.back() += letter;
    }
  }
  if (open_quote != 0) throw UsageError(formatted("{} lacks a closing quote", quote(text)));
  return words;
}

std::size_t parse_choice(const std::string& text, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    throw UsageError(formatted("{} is not one of {}", quote(text), join(choices, ", ")));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

std::vector<bool> parse_number_list(const std::string& text, std::string_view what,
                                    std::uint32_t end) {
  std::vector<bool> chosen;
  for (const std::string_view item : split(text, ',')) {
    const auto ends = split(trim(item), '-');
    const auto first = parse_unsigned(ends.front());
    const auto last = parse_unsigned(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= end) {
      throw UsageError(
          formatted("{} is not a list of {} such as 0,4-7, each below {}", quote(text), what, end));
    }
    chosen.resize(std::max(chosen.size(), *last + 1));
    std::fill_n(chosen.begin() + static_cast<std::ptrdiff_t>(*first), *last - *first + 1, true);
  }
  return chosen;
}

double parse_gpu_share(const std::string& text) {
  constexpr double gpus_per_rank_max = 1024;
  if (text == "all") return whole_host;
  const auto share = parse_decimal(text);
  if (!share || *share > gpus_per_rank_max || (*share > 1 && *share != std::floor(*share))) {
    throw UsageError(
        formatted("{} is not 0, a fraction such as 0.5, a whole number or all", quote(text)));
  }
  return *share;
}

}  // namespace trun
