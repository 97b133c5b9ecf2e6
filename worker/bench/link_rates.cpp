#include "worker/bench/link_rates.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "worker/bench/session.hpp"

namespace trun::bench {
namespace {

// A rank is slow if even its best link has less than this share of the usual rate. TCP's rate
// depends on the load of the CPUs. A GPU's is steady, so a link at half speed must stand out.
constexpr double slow_share_on_cpus = 0.5;
constexpr double slow_share_on_gpus = 0.7;

}  // namespace

LinkRates::LinkRates(std::vector<HostRanks> hosts, bool on_gpus)
    : hosts_(std::move(hosts)),
      on_gpus_(on_gpus),
      rails_(on_gpus ? std::ranges::max(hosts_, {}, &HostRanks::count).count : 1),
      rates_(rails_ * hosts_.size() * hosts_.size()) {}

int LinkRates::rank_at(std::size_t rail, std::size_t host) const {
  return hosts_[host].first + static_cast<int>(rail % hosts_[host].count);
}

bool LinkRates::has_link(std::size_t rail, std::size_t from, std::size_t to) const {
  return from != to && rail < std::max(hosts_[from].count, hosts_[to].count);
}

double LinkRates::rate(std::size_t rail, std::size_t from, std::size_t to) const {
  return rates_[(rail * hosts() + from) * hosts() + to];
}

void LinkRates::note(std::size_t rail, std::size_t from, std::size_t to, double measured) {
  rates_[(rail * hosts() + from) * hosts() + to] = std::max(rate(rail, from, to), measured);
}

std::vector<LinkRates::Suspect> LinkRates::suspects() const {
  std::vector<Suspect> all;
  for (std::size_t host = 0; host < hosts(); ++host) {
    for (std::size_t rail = 0; rail < std::min(rails_, hosts_[host].count); ++rail) {
      Suspect& each = all.emplace_back(Suspect{rail, host, (host + 1) % hosts(), 0, 0});
      for (std::size_t other = 0; other < hosts(); ++other) {
        const double link = std::min(rate(rail, host, other), rate(rail, other, host));
        if (link <= each.best) continue;
        each.best = link;
        each.best_partner = other;
      }
    }
  }
  // The usual rate is the upper quartile, so that a second slow host does not hide the first.
  std::vector<Suspect> by_rate = all;
  std::ranges::sort(by_rate, {}, &Suspect::best);
  const double usual = by_rate[by_rate.size() * 3 / 4].best;
  const double slow = usual * (on_gpus_ ? slow_share_on_gpus : slow_share_on_cpus);
  std::erase_if(all, [&](const Suspect& each) { return each.best >= slow; });
  for (Suspect& each : all) each.usual = usual;
  return all;
}

std::string LinkRates::matrix(std::size_t rail) const {
  std::vector<std::vector<std::string>> rows{{""}};
  for (std::size_t from = 0; from < hosts(); ++from) {
    rows.front().push_back(hosts_[from].name);
    rows.push_back({hosts_[from].name});
    for (std::size_t to = 0; to < hosts(); ++to) {
      rows.back().push_back(has_link(rail, from, to) ? formatted("{:.3f}", rate(rail, from, to))
                                                     : "-");
    }
  }
  return format_table(rows);
}

std::string LinkRates::table(const std::string& backend) const {
  std::string text =
      formatted("# GB/s from each row's host to each column's, on the {} back end\n", backend);
  for (std::size_t rail = 0; rail < rails_; ++rail) {
    if (rails_ > 1) text += formatted("# Between the GPUs of local rank {}\n", rail);
    text += matrix(rail);
  }
  const std::vector<Suspect> slow = suspects();
  for (const Suspect& each : slow) {
    text += formatted(
        "# {}{} is slow with every host: at best {:.3f} GB/s, where others reach {:.3f}\n",
        rails_ > 1 ? formatted("The GPU of local rank {} on ", each.rail) : "",
        hosts_[each.host].name, each.best, each.usual);
  }
  if (hosts() == 2)
    return text + "# It takes three hosts to tell which end of a link is at fault.\n";
  return slow.empty() ? text + "# No host stands out.\n" : text;
}

/// Each pair of hosts gets the rate of its slowest link on these rails.
std::string LinkRates::json_links(std::size_t first_rail, std::size_t end_rail) const {
  std::vector<std::string> links;
  for (std::size_t from = 0; from < hosts(); ++from) {
    for (std::size_t to = 0; to < hosts(); ++to) {
      if (!has_link(first_rail, from, to)) continue;
      double slowest = HUGE_VAL;
      for (std::size_t rail = first_rail; rail < end_rail && has_link(rail, from, to); ++rail) {
        slowest = std::min(slowest, rate(rail, from, to));
      }
      links.push_back(formatted(R"({{"from":{},"to":{},"algbw":{}}})",
                                json_string(hosts_[from].name), json_string(hosts_[to].name),
                                slowest));
    }
  }
  return "[" + join(links, ",") + "]";
}

std::string LinkRates::json_members() const {
  std::vector<std::string> each_rail;
  for (std::size_t rail = 0; rail < rails_ && on_gpus_; ++rail) {
    each_rail.push_back(
        formatted(R"({{"local_rank":{},"pairs":{}}})", rail, json_links(rail, rail + 1)));
  }
  std::vector<std::string> slow_hosts;
  std::vector<std::string> slow_gpus;
  for (const Suspect& each : suspects()) {
    const std::string name = json_string(hosts_[each.host].name);
    if (slow_hosts.empty() || slow_hosts.back() != name) slow_hosts.push_back(name);
    if (on_gpus_)
      slow_gpus.push_back(formatted(R"({{"host":{},"local_rank":{}}})", name, each.rail));
  }
  return formatted(R"("pairs":{},"slow_hosts":[{}],"rails":[{}],"slow_gpus":[{}])",
                   json_links(0, rails_), join(slow_hosts, ","), join(each_rail, ","),
                   join(slow_gpus, ","));
}

}  // namespace trun::bench
