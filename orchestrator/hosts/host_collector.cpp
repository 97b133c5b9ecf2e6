#include "orchestrator/hosts/host_collector.hpp"

#include "base/text.hpp"

namespace trun {
namespace {

// A range copies its settings for each host.
constexpr std::size_t settings_bytes_max = std::size_t{256} << 20;

std::size_t settings_bytes(const Host& host) {
  constexpr std::size_t entry_overhead = 100;
  std::size_t bytes = host.identity.size() + host.address.size() + host.workdir.size() +
                      (host.gpus ? host.gpus->size() * sizeof(std::uint32_t) : 0);
  for (const Variables* table : {&host.labels, &host.variables}) {
    for (const auto& [key, value] : *table) bytes += key.size() + value.size() + entry_overhead;
  }
  return bytes;
}

}  // namespace

void HostCollector::add_list(std::string_view list, const Host& defaults,
                             const std::string& origin) {
  for (const std::string_view item : split_items(list)) {
    const HostPattern pattern = parse_host_pattern(item);
    Host settings = defaults;
    settings.is_local = pattern.user.empty();
    add(pattern, settings, origin.empty() ? quote(item) : origin, !pattern.slots);
  }
}

void HostCollector::add_line(const HostPattern& pattern, Host settings, const std::string& origin) {
  if (pattern.slots && settings.slots) throw UsageError("the slots are given twice");
  settings.is_local = pattern.user.empty() && settings.user.empty() && settings.port == 0;
  add(pattern, settings, origin, !pattern.slots && !settings.slots);
}

void HostCollector::add_described(const HostPattern& pattern, const Host& settings,
                                  const std::string& origin) {
  add(pattern, settings, origin, false);
}

void HostCollector::add(const HostPattern& pattern, const Host& settings, const std::string& origin,
                        bool bare) {
  settings_bytes_ += settings_bytes(settings) * pattern.names.size();
  mentions_ += pattern.names.size();
  if (settings_bytes_ > settings_bytes_max) {
    throw UsageError("the hosts' settings are over the limit of " +
                     format_bytes(settings_bytes_max));
  }
  if (mentions_ > ranks_max) {
    throw UsageError(formatted("the list is over the limit of {} entries", ranks_max));
  }
  const std::string& user = pattern.user.empty() ? settings.user : pattern.user;
  for (const std::string& name : pattern.names) {
    const auto [entry, is_new] = seen_.try_emplace(
        {machine_key(name, settings.port), user},
        Seen{.index = hosts_.size(), .origin = origin, .bare_mentions = bare ? 1U : 0U});
    Seen& seen = entry->second;
    if (is_new) {
      if (hosts_.size() == hosts_max) {
        throw UsageError(formatted("the list is over the limit of {} hosts", hosts_max));
      }
      Host& host = hosts_.emplace_back(settings);
      host.name = name;
      host.user = user;
      host.is_local = settings.is_local && name == "localhost";
      if (pattern.slots) host.slots = pattern.slots;
    } else if (bare && seen.bare_mentions > 0 && seen.bare_mentions < ranks_per_host_max) {
      hosts_[seen.index].slots = ++seen.bare_mentions;
    } else {
      throw UsageError(
          formatted("host {} is listed twice ({} and {}); list it once, with its slots", name,
                    seen.origin, origin));
    }
  }
}

}  // namespace trun
