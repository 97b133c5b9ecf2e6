#include "orchestrator/job/host_losses.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {

Failure HostLosses::conclude(Failure verdict) {
  if (verdict.kind == FailureKind::host && verdict.host) {
    std::optional<std::string> cause = explain_by_absence();
    if (!cause) cause = explain_by_network(*verdict.host);
    if (cause) return {FailureKind::host, exit_status::host, *cause};
  }
  for (std::string& text : warnings_) context_.say(Tone::warning, std::move(text));
  return verdict;
}

std::optional<std::string> HostLosses::explain_by_absence() const {
  const std::optional<Absence>& absence = context_.absence;
  // A connection that broke meanwhile may show only by its silence, a whole timeout later.
  const Duration window = context_.spec.timing.host_timeout + 1s;
  const auto follows_absence = [&](const auto& loss) {
    return loss.second >= absence->ended && loss.second - absence->ended <= window;
  };
  if (!absence || !std::ranges::any_of(times_, follows_absence)) return std::nullopt;
  return formatted(
      "this machine slept, or trun was stopped, for {}, so the hosts gave the job up\n"
      "launch from a machine that stays awake, with --detach, or raise --host-timeout",
      format_duration(absence->length));
}

std::optional<std::string> HostLosses::explain_by_network(const std::string& named) const {
  std::vector<Instant> times;
  Instant named_at;
  for (const Node& node : plan_.nodes) {
    if (context_.spec.host_list.hosts[node.host].is_local) continue;
    if (!contains(node.host)) return std::nullopt;
    times.push_back(times_.at(node.host));
    if (node.name == named) named_at = times.back();
  }
  // A pool may have lost other hosts long before.
  const Duration spread = context_.spec.timing.host_timeout / 2;
  std::erase_if(times, [&](Instant time) { return time < named_at - spread; });
  if (times.size() < 2 || std::ranges::max(times) - named_at > spread) return std::nullopt;
  return formatted(
      "all {} hosts vanished at once, so the fault is probably not theirs\n"
      "check this machine's network, and any VPN, jump host or switch that the hosts share",
      times.size());
}

}  // namespace trun
