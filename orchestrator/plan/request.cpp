#include "orchestrator/plan/request.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/hosts/host_pattern.hpp"

namespace trun {
namespace {

std::optional<std::string> label_of(const Host& host, const std::string& key) {
  if (key == "name") return host.name;
  const auto label = host.labels.find(key);
  return label == host.labels.end() ? std::nullopt : std::optional(label->second);
}

std::string values_in_use(const std::vector<Host>& hosts, const std::string& key) {
  std::set<std::string> values;
  for (const Host& host : hosts) {
    if (const auto value = label_of(host, key)) values.insert(printable(*value));
  }
  if (values.empty()) return formatted("no host has the label {}", quote(key));
  return formatted("the hosts have {} = {}", printable(key),
                   list_some(std::vector(values.begin(), values.end())));
}

}  // namespace

LabelRule LabelRule::parse(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    throw UsageError(formatted("{} is not KEY=VALUE, such as rack=a", quote(text)));
  }
  LabelRule rule{.text = printable(text), .key = std::string(text.substr(0, equals)), .values = {}};
  rule.values.emplace(text.substr(equals + 1));
  for (const std::string_view item : split_items(text.substr(equals + 1))) {
    if (rule.key != "name") {
      rule.values.emplace(item);
      continue;
    }
    for (std::string& name : expand_names(item)) rule.values.insert(std::move(name));
    if (rule.values.size() > hosts_max + 1) {
      throw UsageError(formatted("the names are over the limit of {} hosts", hosts_max));
    }
  }
  return rule;
}

bool LabelRule::matches(const Host& host) const {
  const auto value = label_of(host, key);
  return value && values.contains(*value);
}

EligibleHosts eligible_hosts(std::vector<Host> hosts, const PlanRequest& request) {
  std::vector<std::string> notes;
  const auto leave_out = [&](const std::string& option, const auto& is_left_out) {
    std::vector<std::string> names;
    for (const Host& host : hosts) {
      if (is_left_out(host)) names.push_back(host.name);
    }
    if (!names.empty()) notes.push_back(formatted("{}: left out by {}", list_some(names), option));
    std::erase_if(hosts, is_left_out);
  };
  std::vector<LabelRule> exclusions;
  for (const std::string& list : request.exclude) {
    for (const std::string_view item : split_items(list)) {
      const LabelRule& rule = exclusions.emplace_back(LabelRule::parse(formatted("name={}", item)));
      if (std::ranges::none_of(hosts, [&](const Host& host) { return rule.matches(host); })) {
        throw UsageError(formatted("--exclude {} matches no host; {}", printable(item),
                                   values_in_use(hosts, "name")));
      }
    }
  }
  leave_out("--exclude", [&](const Host& host) {
    return std::ranges::any_of(exclusions,
                               [&](const LabelRule& rule) { return rule.matches(host); });
  });
  if (hosts.empty()) throw UsageError("--exclude leaves no host to run on");
  for (const LabelRule& rule : request.select) {
    if (std::ranges::none_of(hosts, [&](const Host& host) { return rule.matches(host); })) {
      throw UsageError(
          formatted("--select {} leaves no host; {}", rule.text, values_in_use(hosts, rule.key)));
    }
    leave_out("--select " + rule.text, [&](const Host& host) { return !rule.matches(host); });
  }
  return {std::move(hosts), std::move(notes)};
}

}  // namespace trun
