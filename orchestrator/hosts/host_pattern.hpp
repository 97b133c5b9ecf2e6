// The grammar of `gpu[01-04]:8,ada@big`. Every function throws UsageError, without a location.
#pragma once

#include <string_view>

#include "orchestrator/hosts/host.hpp"

namespace trun {

/// `[user@]name[:slots]`, with the name's ranges expanded.
struct HostPattern {
  std::string user;
  std::vector<std::string> names;
  std::optional<std::uint32_t> slots;
};

/// Splits at the commas outside brackets.
[[nodiscard]] std::vector<std::string_view> split_items(std::string_view list);

[[nodiscard]] HostPattern parse_host_pattern(std::string_view item);

/// `a[1-2]b[08-10]` gives six names. Zero padding is a minimum width.
[[nodiscard]] std::vector<std::string> expand_names(std::string_view pattern);

/// Does the reverse for names that end in numbers: "gpu[1-3,7],big".
[[nodiscard]] std::string fold_names(const std::vector<std::string>& names);

void check_user_name(std::string_view user);

/// Refuses a name that no process could be given, and one that says who a rank is.
void check_variable_name(std::string_view name);

[[nodiscard]] bool is_set_for_each_rank(std::string_view name);

}  // namespace trun
