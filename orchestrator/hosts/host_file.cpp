#include "orchestrator/hosts/host_file.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/hosts/encoding.hpp"
#include "orchestrator/hosts/host_collector.hpp"
#include "orchestrator/hosts/host_pattern.hpp"
#include "orchestrator/hosts/hosts_toml.hpp"

namespace trun {
namespace {

std::string_view without_comment(std::string_view line) {
  return trim(line.substr(0, std::min(line.find('#'), line.find("//"))));
}

/// TOML opens with a table or with `key =`; every other format with a host's name.
bool is_toml(std::string_view text) {
  for (const std::string_view whole : split(text, '\n')) {
    const std::string_view line = without_comment(whole);
    if (line.empty()) continue;
    if (line.starts_with('[')) return !contains(line.substr(0, line.find(']')), ":");
    return contains(line, "=") && split_words(line.substr(0, line.find('='))).size() <= 1;
  }
  return false;
}

std::uint32_t number_for(std::string_view key, std::string_view value, std::uint32_t most) {
  const auto number = parse_unsigned(value);
  if (!number || *number == 0 || *number > most) {
    throw UsageError(
        formatted("{} must be a whole number from 1 to {}, not {}", key, most, quote(value)));
  }
  return static_cast<std::uint32_t>(*number);
}

/// `pairs` is like "slots = 4 port=22".
Host read_settings(std::string_view pairs) {
  static const std::vector<std::string> keys{"slots", "cpu",      "count", "max_slots", "max-slots",
                                             "port",  "username", "user",  "binding",   "ifhn"};
  std::string spaced;
  for (const char letter : pairs)
    spaced += letter == '=' ? std::string(" = ") : std::string(1, letter);
  const auto words = split_words(spaced);
  Host host;
  std::optional<std::uint32_t> most;
  for (std::size_t at = 0; at < words.size(); at += 3) {
    const std::string key = lowercase(words[at]);
    if (at + 2 >= words.size() || words[at + 1] != "=") {
      throw UsageError(
          formatted("unexpected {}; a line is one host, and then settings such as slots=8",
                    quote(words[at])));
    }
    if (std::ranges::count(keys, key) == 0) {
      const auto near = nearest(key, keys);
      throw UsageError(
          formatted("unknown key {}; {}", quote(key),
                    near ? "did you mean '" + *near + "'?" : "the keys are " + join(keys, ", ")));
    }
    const std::string_view value = words[at + 2];
    if (key == "slots" || key == "cpu" || key == "count") {
      if (host.slots) throw UsageError("the slots are given twice");
      host.slots = number_for(key, value, ranks_per_host_max);
    }
    if (key.starts_with("max")) most = number_for(key, value, ranks_per_host_max);
    if (key == "port") host.port = static_cast<std::uint16_t>(number_for(key, value, UINT16_MAX));
    if (key == "ifhn") host.address = expand_names(value).front();
    if (key.starts_with("user")) check_user_name(host.user = value);
  }
  if (most && host.slots > most) throw UsageError("slots is more than max_slots");
  if (!host.slots) host.slots = most;
  return host;
}

void read_line(std::string_view line, const std::string& origin, HostCollector& collector) {
  // A list may have spaces after its commas.
  std::size_t end = line.find_first_of(" \t");
  while (end != std::string_view::npos && line[end - 1] == ',')
    end = line.find_first_of(" \t", line.find_first_not_of(" \t", end));
  const Host settings = read_settings(line.substr(std::min(end, line.size())));
  for (const std::string_view item : split_items(line.substr(0, end))) {
    collector.add_line(parse_host_pattern(item), settings, origin);
  }
}

}  // namespace

HostList parse_host_file(std::string_view bytes, const std::string& path, const std::string& home) {
  const std::string text = plain_text(bytes);
  if (is_toml(text) || (path.ends_with(".toml") && contains(text, "\"")))
    return parse_hosts_toml(text, path, home);
  HostCollector collector;
  std::size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    try {
      if (!without_comment(line).empty())
        read_line(without_comment(line), formatted("line {}", number), collector);
    } catch (const UsageError& error) {
      throw UsageError(formatted("{}:{}: {}", path, number, std::string_view(error.what())));
    }
  }
  HostList list{.hosts = collector.take()};
  if (list.hosts.empty())
    throw UsageError(
        formatted("{} lists no hosts; write one on each line, as in: gpu1 slots=8", path));
  return list;
}

}  // namespace trun
