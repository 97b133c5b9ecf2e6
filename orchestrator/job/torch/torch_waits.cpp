#include "orchestrator/job/torch/torch_waits.hpp"

#include <algorithm>
#include <array>
#include <deque>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr Duration shortest_torch_wait = 1s;
constexpr std::size_t wait_lines_max = 4;
constexpr std::size_t absent_stacks_max = 2;
constexpr std::size_t absent_frames_max = 8;

using Sight = TorchView::Member::Sight;

struct OpenCall {
  TorchView::GroupId group;
  TorchCall call;
};

/// One collective that has not finished, with its group's members sorted by what they do.
struct Stuck {
  OpenCall open;
  std::map<std::string, std::vector<Rank>> callers{};  ///< The key is what they have called.
  std::vector<Rank> elsewhere{};                       ///< These wait in another collective.
  std::vector<Rank> absent{};
  std::vector<Rank> unheard{};  ///< These have no hook, or fell silent after they had called it.
};

std::optional<OpenCall> oldest_open(const TorchView::Member& member) {
  std::optional<OpenCall> oldest;
  if (member.sight != Sight::listed) return oldest;
  for (const auto& [id, group] : member.groups) {
    if (group.open && (!oldest || group.open->began < oldest->call.began))
      oldest = {id, *group.open};
  }
  return oldest;
}

std::string signature_of(const TorchCall& call) {
  return call.sizes.empty() ? call.operation : formatted("{} of {}", call.operation, call.sizes);
}

class WaitTracer {
 public:
  WaitTracer(const Plan& plan, const TorchView& view) : plan_(plan), view_(view) {}

  TorchWait trace(const OpenCall& first, Duration waited) {
    follow(first);
    look_at_new();
    const auto is_mismatch = [](const Stuck& each) { return each.callers.size() > 1; };
    const Stuck* cause = &*std::ranges::max_element(stuck_, {}, [&](const Stuck& each) {
      const bool lacks_a_rank = !each.absent.empty();
      return std::tuple(is_mismatch(each), lacks_a_rank, lacks_a_rank && each.elsewhere.empty());
    });
    TorchWait wait{{cause->open.call.operation, name_call(cause->open), waited, blame(*cause)},
                   is_mismatch(*cause),
                   is_unsure_};
    // The other waits explain the picture, and do not change the blame.
    for (const TorchView::Member& member : view_.ranks) {
      if (const auto open = oldest_open(member); open && seen_.size() <= wait_lines_max)
        follow(*open);
    }
    look_at_new();
    wait.status.details = explain(*cause, wait.status.missing);
    return wait;
  }

 private:
  void follow(const OpenCall& open) {
    if (seen_.emplace(open.group, open.call.sequence).second) stuck_.push_back({open});
  }

  /// Looking at one collective may add others.
  void look_at_new() {
    for (; looked_at_ < stuck_.size(); ++looked_at_) look_at(stuck_[looked_at_]);
  }

  void look_at(Stuck& stuck) {
    const std::uint64_t sequence = stuck.open.call.sequence;
    for (const Rank rank : view_.groups[stuck.open.group].members) {
      const TorchView::Member& member = view_.ranks[rank];
      const auto group = member.groups.find(stuck.open.group);
      const TorchGroup none;
      const TorchGroup& own = group == member.groups.end() ? none : group->second;
      const bool has_called = own.latest && own.latest->sequence >= sequence;
      const std::optional<OpenCall> open = oldest_open(member);
      if (open) follow(*open);
      if (member.sight == Sight::moving) {
        is_unsure_ = true;
      } else if (member.sight == Sight::never || (has_called && member.sight == Sight::silent)) {
        stuck.unheard.push_back(rank);
      } else if (!has_called) {
        (open ? stuck.elsewhere : stuck.absent).push_back(rank);
      } else if (const auto& call = own.open ? own.open : own.latest;
                 call && call->sequence == sequence) {
        stuck.callers[signature_of(*call)].push_back(rank);
      }
    }
  }

  [[nodiscard]] std::vector<Rank> blame(const Stuck& cause) const {
    std::set<Rank> ranks;
    if (cause.callers.size() > 1) {
      // Of calls that are equally common, the lowest rank's counts as right.
      const auto usual = std::ranges::max_element(cause.callers, {}, [](const auto& item) {
        return std::pair(item.second.size(), ~std::uint32_t{item.second.front()});
      });
      for (const auto& [signature, callers] : cause.callers) {
        if (signature != usual->first) ranks.insert(callers.begin(), callers.end());
      }
    }
    for (const auto kind : {&Stuck::absent, &Stuck::unheard}) {
      if (!ranks.empty()) break;
      for (const Stuck& each : stuck_) ranks.insert((each.*kind).begin(), (each.*kind).end());
    }
    // The waits form a circle, so ranks have called the groups in different orders.
    if (ranks.empty()) return cause.elsewhere;
    return {ranks.begin(), ranks.end()};
  }

  [[nodiscard]] std::string name_call(const OpenCall& open) const {
    return formatted("{} #{} in {}", open.call.operation, open.call.sequence,
                     view_.groups[open.group].label);
  }

  [[nodiscard]] std::string explain(const Stuck& cause, const std::vector<Rank>& missing) const {
    std::vector<std::string> lines;
    if (cause.callers.size() > 1) {
      std::vector<std::vector<std::string>> rows;
      rows.reserve(cause.callers.size());
      for (const auto& [signature, callers] : cause.callers)
        rows.push_back({"  " + plan_.describe(callers), "called " + signature});
      rows.resize(std::min(rows.size(), wait_lines_max));
      lines = {"the ranks have called different collectives:", format_table(rows)};
      lines.back().pop_back();
    }
    for (const Stuck& each : stuck_) {
      if (&each == &cause || each.callers.empty() || lines.size() >= wait_lines_max) continue;
      const std::vector<Rank>& callers = each.callers.begin()->second;
      const std::vector<Rank>& awaited = each.elsewhere.empty() ? each.absent : each.elsewhere;
      lines.push_back(formatted("{} {} in {}{}", plan_.describe(callers),
                                callers.size() == 1 ? "waits" : "wait", name_call(each.open),
                                awaited.empty() ? "" : ", for " + plan_.name_ranks(awaited)));
    }
    for (const Rank rank : std::span(missing).first(std::min(missing.size(), absent_stacks_max))) {
      const auto frames = split(trim(view_.ranks[rank].frames), '\n');
      if (frames.front().empty()) continue;
      lines.push_back(plan_.describe(std::array{rank}) + " is in:");
      for (const auto frame : std::span(frames).first(std::min(frames.size(), absent_frames_max)))
        lines.push_back("  " + printable(frame));
    }
    return join(lines, "\n");
  }

  const Plan& plan_;
  const TorchView& view_;
  std::set<std::pair<TorchView::GroupId, std::uint64_t>> seen_;
  std::deque<Stuck> stuck_;
  std::size_t looked_at_ = 0;
  bool is_unsure_ = false;
};

}  // namespace

std::optional<TorchWait> find_torch_wait(const Plan& plan, const TorchView& view) {
  std::optional<OpenCall> longest;
  Duration waited = shortest_torch_wait;
  for (const TorchView::Member& member : view.ranks) {
    const std::optional<OpenCall> open = oldest_open(member);
    if (!open) continue;
    const Duration age = duration_of_seconds(
        (static_cast<double>(member.answered_at) - static_cast<double>(open->call.began)) / 1e9);
    if (age <= waited) continue;
    waited = age;
    longest = open;
  }
  if (!longest) return std::nullopt;
  return WaitTracer(plan, view).trace(*longest, waited);
}

}  // namespace trun
