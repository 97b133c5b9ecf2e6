#include "orchestrator/hosts/host_pattern.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "transport/io/ip_address.hpp"

namespace trun {
namespace {

constexpr std::size_t name_bytes_max = 255;
constexpr std::size_t range_digits_max = 18;

// Names reach ssh's command line and the user's ProxyCommand, so only these pass.
void check_word(std::string_view word, std::string_view what, std::string_view punctuation) {
  const bool plain = std::ranges::all_of(word, [&](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || punctuation.find(letter) != std::string_view::npos;
  });
  if (word.empty()) throw UsageError(formatted("a {} is empty", what));
  if (!plain || word.starts_with('-')) {
    throw UsageError(
        formatted("{} is not a {}: use letters, digits and \"{}\", and no '-' in front",
                  quote(word), what, punctuation));
  }
  if (word.size() > name_bytes_max) {
    throw UsageError(formatted("a {} is over the limit of {} bytes", what, name_bytes_max));
  }
}

/// The numbers in one pair of brackets, of which there is room for `count_max`.
std::vector<std::string> expand_ranges(std::string_view ranges, std::string_view pattern,
                                       std::size_t count_max) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split(ranges, ',')) {
    const auto ends = split(trim(range), '-');
    const auto first = parse_unsigned(ends.front());
    const auto last = parse_unsigned(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last ||
        std::max(ends.front().size(), ends.back().size()) > range_digits_max) {
      throw UsageError(formatted("{} has a bad range, {}; write it as in gpu[01-04,07]",
                                 quote(pattern), quote(range)));
    }
    if (*last - *first >= count_max - numbers.size()) {
      throw UsageError(formatted("{} is over the limit of {} hosts", quote(pattern), hosts_max));
    }
    for (std::uint64_t number = *first; number <= *last; ++number) {
      numbers.push_back(formatted("{:0{}}", number, ends.front().size()));
    }
  }
  return numbers;
}

std::uint32_t parse_slots(std::string_view text, std::string_view name) {
  const auto slots = parse_unsigned(text);
  const std::string item = quote(formatted("{}:{}", name, text));
  if (slots && (*slots == 22 || (*slots >= 1024 && *slots <= UINT16_MAX))) {
    throw UsageError(formatted(
        "{0} looks like a port, but the number after a colon is slots\n"
        "for an SSH port, write port = {1} in hosts.toml, or set Port in ~/.ssh/config\n"
        "for that many ranks, write slots = {1} in hosts.toml, or use --nproc-per-node {1}",
        item, *slots));
  }
  if (!slots || *slots == 0 || *slots > ranks_per_host_max) {
    throw UsageError(
        formatted("{}: the number after a colon is slots, from 1 to {}", item, ranks_per_host_max));
  }
  return static_cast<std::uint32_t>(*slots);
}

}  // namespace

std::vector<std::string_view> split_items(std::string_view list) {
  std::vector<std::string_view> items;
  std::size_t start = 0;
  bool in_brackets = false;
  for (std::size_t at = 0; at < list.size(); ++at) {
    if (list[at] == '[' || list[at] == ']') in_brackets = list[at] == '[';
    if (list[at] != ',' || in_brackets) continue;
    items.push_back(trim(list.substr(start, at - start)));
    start = at + 1;
  }
  items.push_back(trim(list.substr(start)));
  return items;
}

std::vector<std::string> expand_names(std::string_view pattern) {
  const bool bracketed = pattern.starts_with('[') && pattern.ends_with(']');
  const std::string_view bare = bracketed ? pattern.substr(1, pattern.size() - 2) : pattern;
  if (contains(bare, ":") && IpAddress::parse(bare)) return {std::string(bare)};

  std::vector<std::string> names{""};
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::size_t close = rest.find(']');
    std::vector<std::string> pieces;
    if (!rest.starts_with('[')) {
      pieces.emplace_back(rest.substr(0, rest.find('[')));
      rest.remove_prefix(pieces.front().size());
    } else if (close == std::string_view::npos) {
      throw UsageError(formatted("{} lacks a closing ']'", quote(pattern)));
    } else {
      pieces = expand_ranges(rest.substr(1, close - 1), pattern, hosts_max / names.size());
      rest.remove_prefix(close + 1);
    }
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& piece : pieces) {
        check_word(longer.emplace_back(name + piece), "host name", "._-");
      }
    }
    names = std::move(longer);
  }
  check_word(names.front(), "host name", "._-");
  return names;
}

HostPattern parse_host_pattern(std::string_view item) {
  HostPattern pattern;
  if (const std::size_t at = item.rfind('@'); at != std::string_view::npos) {
    pattern.user = item.substr(0, at);
    check_user_name(pattern.user);
    item.remove_prefix(at + 1);
  }
  const std::size_t colon = item.rfind(':');
  if (colon != std::string_view::npos && !item.ends_with(']') && !IpAddress::parse(item)) {
    pattern.names = expand_names(item.substr(0, colon));
    pattern.slots = parse_slots(item.substr(colon + 1), item.substr(0, colon));
  } else {
    pattern.names = expand_names(item);
  }
  return pattern;
}

std::string fold_names(const std::vector<std::string>& names) {
  const auto stem_of = [](const std::string& name) {
    return name.substr(0, name.find_last_not_of("0123456789") + 1);
  };
  std::vector<std::string> items;
  for (std::size_t first = 0, end = 0; first < names.size(); first = end) {
    const std::string stem = stem_of(names[first]);
    const auto digits = [&](std::size_t at) { return names[at].substr(stem.size()); };
    const auto is_alike = [&](std::size_t at) {
      return stem_of(names[at]) == stem && !digits(at).empty();
    };
    end = first + 1;
    while (is_alike(first) && end < names.size() && is_alike(end)) ++end;
    std::vector<std::string> ranges;
    for (std::size_t low = first, high = first; low < end; low = ++high) {
      const auto next = [&] {
        return formatted("{:0{}}", parse_unsigned(digits(high)).value_or(0) + 1,
                         digits(low).size());
      };
      while (high + 1 < end && digits(high + 1) == next()) ++high;
      ranges.push_back(low == high ? digits(low) : digits(low) + "-" + digits(high));
    }
    items.push_back(end == first + 1 ? names[first] : formatted("{}[{}]", stem, join(ranges, ",")));
  }
  return join(items, ",");
}

void check_user_name(std::string_view user) { check_word(user, "user name", "._-@+"); }

bool is_set_for_each_rank(std::string_view name) {
  constexpr std::string_view reserved =
      " RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE NODE_RANK GROUP_RANK GROUP_WORLD_SIZE ROLE_RANK"
      " ROLE_WORLD_SIZE TRUN_JOB_ID TRUN_ATTEMPT TRUN_HOST TRUN_RENDEZVOUS TRUN_TOKEN TRUN_GPUS ";
  return contains(reserved, formatted(" {} ", name));
}

void check_variable_name(std::string_view name) {
  if (name.empty() ||
      name.find_first_of(std::string_view("=\0 \t\n", 5)) != std::string_view::npos) {
    throw UsageError(formatted("{} is not the name of a variable", quote(name)));
  }
  if (is_set_for_each_rank(name)) {
    throw UsageError(formatted("{} is set by trun for each rank; leave it out", name));
  }
}

}  // namespace trun
