#include "orchestrator/job/torch/stragglers.hpp"

#include <algorithm>

namespace trun {
namespace {

// A straggler costs this share of the time over so many slices, and half of it in all but one.
constexpr double straggler_share_min = 0.07;
constexpr std::size_t slices_judged = 6;
// Rank 0 often evaluates and saves, so it must also be last in this share of some kind of
// collective.
constexpr double habit_share_min = 0.7;

/// Adds up intervals for each key. Collectives may overlap, and no time counts twice.
class IntervalSums {
 public:
  explicit IntervalSums(double start) : start_(start) {}

  void add(std::uint32_t key, double from, double to) {
    if (to > from) intervals_[key].emplace_back(from, to);
  }

  [[nodiscard]] std::map<std::uint32_t, double> take() {
    std::map<std::uint32_t, double> sums;
    for (auto& [key, intervals] : intervals_) {
      std::ranges::sort(intervals);
      double counted_to = start_;
      for (const auto& [from, to] : intervals) {
        sums[key] += std::max(to - std::max(from, counted_to), 0.0);
        counted_to = std::max(counted_to, to);
      }
    }
    return sums;
  }

 private:
  double start_;
  std::map<std::uint32_t, std::vector<std::pair<double, double>>> intervals_;
};

double seconds_of(const std::map<std::uint32_t, double>& sums, std::uint32_t key) {
  return sums.contains(key) ? sums.at(key) : 0;
}

}  // namespace

void Stragglers::add(const std::vector<Meeting>& meetings, double known_from, double clock_error) {
  const double start = std::max(seen_until_, known_from);
  IntervalSums waited(start);
  IntervalSums rank_blamed(start);
  IntervalSums node_blamed(start);
  Slice slice;
  for (const auto& [arrivals, kind, is_comparable] : meetings) {
    const auto [end, last] = arrivals.back();
    if (end <= start || arrivals.size() < 2) continue;
    seen_until_ = std::max(seen_until_, end);
    for (const auto& [time, rank] : arrivals) waited.add(rank, time, end);
    if (!is_comparable) continue;
    const double others_there = arrivals[arrivals.size() - 2].first + clock_error;
    rank_blamed.add(last, others_there, end);
    Tally& tally = slice.by_kind[kind];
    ++tally.meetings;
    if (plan_.ranks[last].index_in_role == 0 && end > others_there) ++tally.first_rank_late;

    const std::uint32_t node = plan_.ranks[last].node;
    const auto is_there = [&](const auto& each) { return plan_.ranks[each.second].node == node; };
    const auto first = std::ranges::find_if(arrivals, is_there);
    if (first != arrivals.begin() && std::all_of(first, arrivals.end(), is_there))
      node_blamed.add(node, std::prev(first)->first + clock_error, first->first);
  }
  if (seen_until_ <= start) return;
  slice.length = seen_until_ - start;
  slice.waited = waited.take();
  slice.rank_blamed = rank_blamed.take();
  slice.node_blamed = node_blamed.take();
  slices_.push_back(std::move(slice));
  if (slices_.size() > slices_judged) slices_.pop_front();
}

double Stragglers::share(Seconds Slice::* field, std::uint32_t key) const {
  double part = 0;
  double whole = 0;
  for (const Slice& slice : slices_) {
    part += seconds_of(slice.*field, key);
    whole += slice.length;
  }
  return part / whole;
}

std::optional<double> Stragglers::waiting_share(Rank rank) const {
  if (slices_.empty()) return std::nullopt;
  return share(&Slice::waited, rank);
}

bool Stragglers::is_persistent(Seconds Slice::* field, std::uint32_t key,
                               const std::vector<Rank>& ranks) const {
  const double blamed = share(field, key);
  const auto is_spared = [&](const Slice& slice) {
    return seconds_of(slice.*field, key) < slice.length * straggler_share_min / 2;
  };
  // A rank that waits much itself has only jitter, or passes on another's delay.
  const auto waits_little = [&](Rank rank) { return share(&Slice::waited, rank) < blamed / 2; };
  return blamed >= straggler_share_min && std::ranges::count_if(slices_, is_spared) <= 1 &&
         std::ranges::all_of(ranks, waits_little);
}

bool Stragglers::is_first_rank_late_by_habit() const {
  std::map<std::uint32_t, Tally> sums;
  Tally all;
  for (const Slice& slice : slices_) {
    for (const auto& [kind, tally] : slice.by_kind) {
      for (Tally* sum : {&sums[kind], &all}) {
        sum->meetings += tally.meetings;
        sum->first_rank_late += tally.first_rank_late;
      }
    }
  }
  // The barrier after an evaluation is of kind 0, and always has rank 0 last.
  sums[0] = all;
  return std::ranges::any_of(sums, [](const auto& item) {
    const Tally& sum = item.second;
    return sum.meetings >= slices_judged && sum.first_rank_late >= habit_share_min * sum.meetings;
  });
}

std::optional<Straggler> Stragglers::find() const {
  if (slices_.size() < slices_judged) return std::nullopt;
  std::optional<Straggler> worst;
  const auto consider = [&](Seconds Slice::* field, std::uint32_t key, std::vector<Rank> ranks) {
    const double cost = share(field, key);
    if ((!worst || cost > worst->share) && is_persistent(field, key, ranks))
      worst = {std::move(ranks), cost};
  };
  // A host is at fault only for what even its quickest rank costs.
  for (std::uint32_t node = 0; node < plan_.nodes.size(); ++node) {
    if (plan_.nodes[node].rank_count > 1)
      consider(&Slice::node_blamed, node, plan_.nodes[node].ranks());
  }
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    if (plan_.ranks[rank].index_in_role != 0 || is_first_rank_late_by_habit())
      consider(&Slice::rank_blamed, rank, {rank});
  }
  return worst;
}

}  // namespace trun
