#include "orchestrator/record/rank_table.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <functional>
#include <map>
#include <numeric>
#include <span>

#include "base/text.hpp"
#include "orchestrator/record/json.hpp"
#include "transport/protocol/agent/inspect.hpp"

namespace trun {
namespace {

constexpr std::size_t whole_table_max = 32;
constexpr std::size_t summary_rows = 10;
constexpr std::size_t host_bytes_max = 20;

std::string short_bytes(std::uint64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / 0x1p20;
  return mebibytes < 1000 ? formatted("{:.0f}M", mebibytes)
                          : formatted("{:.1f}G", mebibytes / 1024);
}

Duration silence_of(const RankStatus& rank) {
  return rank.last_output ? elapsed(*rank.last_output, Clock::now()) : duration_max;
}

std::string short_age(Duration age) {
  if (age < 100s) return formatted("{}s", age / 1s);
  return age < 6000s ? formatted("{}m", age / 60s) : formatted("{}h", age / 3600s);
}

std::string state_of(const JobStatus& status, Rank number) {
  const RankStatus& rank = status.ranks[number];
  if (rank.state == State::failed && rank.exit_code) return formatted("failed {}", *rank.exit_code);
  if (rank.state == State::running && !status.waiting &&
      std::ranges::binary_search(status.stragglers, number))
    return "slow";
  if (rank.state != State::running || !status.waiting) return std::string(name_of(rank.state));
  return std::ranges::binary_search(status.waiting->missing, number) ? "awaited" : "waiting";
}

double median_of(const JobStatus& status,
                 const std::function<double(const RankStatus&)>& value_of) {
  std::vector<double> values(status.ranks.size());
  std::ranges::transform(status.ranks, values.begin(), value_of);
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The rank at fault, then rare states, then those whose use or silence is far from the median.
std::vector<Rank> odd_first(const JobStatus& status,
                            const std::map<std::string, std::size_t>& counts) {
  struct Measure {
    std::function<double(const RankStatus&)> value_of;
    double noise;
  };
  const std::array<Measure, 4> measures{{
      {[](const RankStatus& rank) { return rank.usage.value_or(RankUsage{}).cpu_percent; }, 20},
      {[](const RankStatus& rank) {
         return rank.usage.value_or(RankUsage{}).gpu_percent.value_or(0);
       },
       20},
      {[](const RankStatus& rank) {
         return static_cast<double>(rank.usage.value_or(RankUsage{}).memory_bytes);
       },
       0x1p26},
      {[](const RankStatus& rank) { return static_cast<double>(silence_of(rank) / 1s); }, 5},
  }};
  std::vector<int> oddities(status.ranks.size());
  for (const auto& [value_of, noise] : measures) {
    const double usual = median_of(status, value_of);
    for (Rank rank{}; rank < oddities.size(); ++rank) {
      const double value = value_of(status.ranks[rank]);
      if (std::max(value, usual) > 2 * std::min(value, usual) + noise) ++oddities[rank];
    }
  }
  std::vector<std::tuple<bool, std::size_t, int, Rank>> keys;
  for (Rank rank{}; rank < oddities.size(); ++rank) {
    const std::string state = state_of(status, rank);
    keys.emplace_back(!status.failure || status.failure->rank != rank, counts.at(state),
                      -oddities[rank], rank);
  }
  std::ranges::sort(keys);
  std::vector<Rank> ranks;
  for (const auto& key : std::span(keys).first(summary_rows)) ranks.push_back(std::get<Rank>(key));
  return ranks;
}

std::vector<std::string> row_of(const JobStatus& status, const Plan& plan, Rank number,
                                bool with_gpus, bool with_waits) {
  const RankStatus& rank = status.ranks[number];
  const std::optional<RankUsage>& usage = rank.usage;
  const Role& role = plan.role_of(number);
  std::string label = role.is_single ? role.name : std::to_string(plan.ranks[number].index_in_role);
  if (role.is_gang && role.has_own_name()) label = role.name + " " + label;
  std::vector<std::string> row{label, printable(rank.host, host_bytes_max),
                               rank.pid ? std::to_string(*rank.pid) : "-",
                               state_of(status, number)};
  if (has_ended(status.state)) {
    row.back() = name_of(rank.state);
    row.push_back(rank.exit_code ? std::to_string(*rank.exit_code) : "-");
    return row;
  }
  row.push_back(usage ? formatted("{}%", usage->cpu_percent) : "-");
  row.push_back(usage ? short_bytes(usage->memory_bytes) : "-");
  if (with_gpus) {
    row.push_back(usage && usage->gpu_memory_bytes
                      ? formatted("{}% {}", usage->gpu_percent.value_or(0),
                                  short_bytes(*usage->gpu_memory_bytes))
                      : "-");
  }
  if (with_waits) row.push_back(rank.wait_percent ? formatted("{}%", *rank.wait_percent) : "-");
  row.push_back(rank.last_output ? short_age(silence_of(rank)) : "-");
  return row;
}

}  // namespace

std::string heading_for(const Role& role) {
  std::string heading = role.name;
  for (char& letter : heading) letter = static_cast<char>(std::toupper(letter));
  return heading;
}

std::string rank_table(const JobStatus& status, std::size_t columns) {
  std::vector<Rank> shown(status.ranks.size());
  std::iota(shown.begin(), shown.end(), Rank{0});
  std::string summary;
  if (shown.size() > whole_table_max) {
    std::map<std::string, std::size_t> counts;
    for (const Rank rank : shown) ++counts[state_of(status, rank)];
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [state, count] : counts)
      parts.push_back(formatted(
          "{} {}", count, state.starts_with("failed ") ? "failed with" + state.substr(6) : state));
    summary = formatted("{} ranks: {}\nThe odd ones come first; --json lists all.\n", shown.size(),
                        join(parts, ", "));
    shown = odd_first(status, counts);
  }
  const bool with_gpus = std::ranges::any_of(status.ranks, [](const RankStatus& rank) {
    return rank.usage && rank.usage->gpu_memory_bytes;
  });
  std::vector<std::vector<std::string>> rows{
      {"RANK", "HOST", "PID", "STATE", "CPU", "MEM", "GPU", "WAIT", "AGE", "LAST LINE"}};
  const bool with_waits = std::ranges::any_of(
      status.ranks, [](const RankStatus& rank) { return rank.wait_percent.has_value(); });
  if (!with_waits) std::erase(rows.front(), "WAIT");
  if (!with_gpus) std::erase(rows.front(), "GPU");
  if (has_ended(status.state)) rows.front() = {"RANK", "HOST", "PID", "STATE", "EXIT", "LAST LINE"};
  const Plan plan = recorded_plan(status, status.ranks);
  if (!plan.main_role().is_gang) rows.front().front() = heading_for(plan.main_role());
  for (const Rank rank : shown) rows.push_back(row_of(status, plan, rank, with_gpus, with_waits));
  const std::size_t used = format_table(rows).find("LAST LINE");
  const std::size_t room = std::max<std::size_t>(columns, used + 16) - used;
  for (std::size_t at = 0; at < shown.size(); ++at)
    rows[at + 1].push_back(clip(last_line(status.ranks[shown[at]].tail), room));
  return summary + format_table(rows);
}

}  // namespace trun
