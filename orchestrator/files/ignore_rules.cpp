#include "orchestrator/files/ignore_rules.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "base/byte_order_mark.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

bool matches(std::span<const std::string> pattern, std::span<const std::string> path) {
  // Where to go on from if the last ** must take one folder more.
  std::optional<std::pair<std::size_t, std::size_t>> retry;
  std::size_t part = 0;
  for (std::size_t at = 0; at < path.size();) {
    if (part < pattern.size() && pattern[part] == "**") {
      ++part;
      if (part == pattern.size()) return true;
      retry = {part, at};
    } else if (part < pattern.size() &&
               ::fnmatch(pattern[part].c_str(), path[at].c_str(), 0) == 0) {
      ++part;
      ++at;
    } else if (retry) {
      part = retry->first;
      at = ++retry->second;
    } else {
      return false;
    }
  }
  return part == pattern.size();
}

}  // namespace

void IgnoreRules::add(std::string_view text, std::size_t depth) {
  for (std::string_view line : split(without_byte_order_mark(text), '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.empty() || line.starts_with('#')) continue;
    Rule rule{.parts = {},
              .depth = depth,
              .negated = line.starts_with('!'),
              .only_folders = line.ends_with('/')};
    line.remove_prefix(rule.negated ? 1 : 0);
    line.remove_suffix(rule.only_folders ? 1 : 0);
    if (!contains(line, "/")) rule.parts.emplace_back("**");
    for (const std::string_view part : split(line.substr(line.starts_with('/') ? 1 : 0), '/'))
      rule.parts.emplace_back(part);
    rules_.push_back(std::move(rule));
  }
}

void IgnoreRules::drop_from(std::size_t depth) {
  while (!rules_.empty() && rules_.back().depth >= depth) rules_.pop_back();
}

bool IgnoreRules::ignores(std::span<const std::string> path, bool is_folder) const {
  const auto last = std::find_if(rules_.rbegin(), rules_.rend(), [&](const Rule& rule) {
    return (is_folder || !rule.only_folders) && matches(rule.parts, path.subspan(rule.depth));
  });
  return last != rules_.rend() && !last->negated;
}

}  // namespace trun
