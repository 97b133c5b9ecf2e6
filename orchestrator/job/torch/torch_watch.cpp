#include "orchestrator/job/torch/torch_watch.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr Duration torch_round_interval = 1s;
constexpr Duration torch_round_patience = 10s;
constexpr std::uint64_t rounds_per_timing = 3;
// A rank that times out takes a while to exit.
constexpr Duration wait_memory = 20s;
constexpr Duration gpu_health_patience = 12s;
// A program may make groups for ever.
constexpr std::size_t torch_groups_max = 100'000;

double seconds_at(Instant time) {
  return std::chrono::duration<double>(time.time_since_epoch()).count();
}

std::uint32_t percent_of(double share) {
  return static_cast<std::uint32_t>(std::lround(100 * share));
}

}  // namespace

void TorchWatch::add_host(HostIndex host) {
  if (!plan_.main_role().is_gang) return;
  hosts_.insert(host);
  if (!worlds_.empty()) return;
  view_.ranks.resize(plan_.world_size());
  clocks_.resize(plan_.world_size());
  finished_.resize(plan_.world_size());
  for (const Role& role : plan_.roles) {
    std::vector<Rank> ranks = plan_.ranks_of(role);
    std::ranges::sort(ranks, {}, [this](Rank rank) { return plan_.ranks[rank].index_in_role; });
    worlds_.push_back({std::move(ranks), Stragglers(plan_)});
  }
}

void TorchWatch::remove_host(HostIndex host) {
  hosts_.erase(host);
  awaited_.erase(host);
}

void TorchWatch::tick() {
  const Instant now = context_.now;
  if (warning_ && now >= warning_->due) warn({});
  if (hosts_.empty() ||
      now - asked_at_ < (awaited_.empty() ? torch_round_interval : torch_round_patience))
    return;
  asked_at_ = now;
  awaited_ = hosts_;
  const std::uint64_t round = question_.round + 1;
  question_ = {round, needs_groups_, !needs_groups_ && round % rounds_per_timing == 0};
  if (view_.groups.size() > torch_groups_max) {
    ids_.clear();
    view_ = {{}, std::vector<TorchView::Member>(plan_.world_size())};
  }
  for (TorchView::Member& member : view_.ranks) {
    if (member.sight != TorchView::Member::Sight::never)
      member.sight = TorchView::Member::Sight::silent;
    member.frames.clear();
  }
  context_.send({hosts_.begin(), hosts_.end()}, question_);
}

bool TorchWatch::receive(HostIndex host, TorchStates states) {
  if (states.round != question_.round || awaited_.erase(host) == 0) return false;
  bool has_progress = false;
  for (TorchState& state : states.ranks) {
    if (!state.is_silent && std::exchange(finished_[state.rank], state.finished) != state.finished)
      has_progress = true;
    take(std::move(state));
  }
  if (!awaited_.empty()) return has_progress;
  judge_waits();
  if (question_.wants_times) judge_speeds();
  return has_progress;
}

void TorchWatch::take(TorchState state) {
  using Sight = TorchView::Member::Sight;
  TorchView::Member& member = view_.ranks[state.rank];
  member.frames = std::move(state.frames);
  member.sight = state.is_silent ? Sight::silent : state.groups ? Sight::listed : Sight::moving;
  if (state.is_silent) return;
  member.answered_at = state.answered_at;
  clocks_[state.rank].add(seconds_at(asked_at_), state, seconds_at(context_.now));
  if (!state.groups) return;
  member.groups.clear();
  for (TorchGroup& group : *state.groups) {
    if (group.times.size() != group.sequences.size() || group.times.size() != group.kinds.size())
      throw ProtocolError("a group's lists differ in length");
    const TorchView::GroupId id = id_of(state.rank, group);
    if (!view_.groups[id].members.empty()) member.groups[id] = std::move(group);
  }
}

TorchView::GroupId TorchWatch::id_of(Rank reporter, const TorchGroup& group) {
  const std::uint32_t role = plan_.ranks[reporter].role;
  const auto [entry, is_new] =
      ids_.try_emplace({role, group.name, group.runs}, view_.groups.size());
  if (!is_new) return entry->second;
  const std::vector<Rank>& world = worlds_[role].ranks;
  std::set<Rank> members;
  for (std::size_t at = 0; at + 2 < group.runs.size(); at += 3) {
    for (std::uint64_t step = 0; step < std::min<std::size_t>(group.runs[at + 2], world.size());
         ++step) {
      const std::uint64_t index = group.runs[at] + (step * group.runs[at + 1]);
      if (index < world.size()) members.insert(world[index]);
    }
  }
  TorchView::Group& added = view_.groups.emplace_back(
      TorchView::Group{"the default group", {members.begin(), members.end()}});
  if (group.description != "default_pg") {
    const std::string name = group.description == "undefined"
                                 ? printable(split(group.name, ' ').front(), 12)
                                 : quote(group.description);
    added.label = formatted("group {} ({})", name, printable(plan_.name_ranks(added.members), 40));
  }
  return entry->second;
}

void TorchWatch::judge_waits() {
  std::optional<TorchWait> wait = find_torch_wait(plan_, view_);
  needs_groups_ = wait && wait->is_unsure;
  if (needs_groups_) {
    // The next round will tell. Until then, the same wait stands.
    is_waiting_ = is_waiting_ && wait_ && wait_->status.description == wait->status.description;
    return;
  }
  is_waiting_ = wait.has_value();
  if (!wait) return;
  wait_ = std::move(wait);
  wait_seen_at_ = context_.now;
}

std::optional<WaitingStatus> TorchWatch::waiting() const {
  if (!is_waiting_ || !wait_) return std::nullopt;
  WaitingStatus status = wait_->status;
  status.waited += elapsed(wait_seen_at_, context_.now);
  return status;
}

std::optional<TorchWait> TorchWatch::recent_wait() const {
  if (!wait_ || wait_->status.missing.empty() || context_.now - wait_seen_at_ > wait_memory)
    return std::nullopt;
  return wait_;
}

void TorchWatch::judge_speeds() {
  JobStatus& status = context_.status;
  std::vector<Rank> slow;
  for (World& world : worlds_) {
    add_meetings(view_, clocks_, world.ranks, world.stragglers);
    for (const Rank rank : world.ranks) {
      if (const auto share = world.stragglers.waiting_share(rank))
        status.ranks[rank].wait_percent = percent_of(*share);
    }
    const std::optional<Straggler> found = world.stragglers.find();
    if (!found) continue;
    slow.insert(slow.end(), found->ranks.begin(), found->ranks.end());
    if (warning_ || warned_of_.contains(found->ranks.front())) continue;
    warned_of_.insert(found->ranks.begin(), found->ranks.end());
    warning_ = {*found, context_.now + gpu_health_patience};
    const Node& node = plan_.node_of(found->ranks.front());
    node.gpus.empty() ? warn({}) : context_.send({node.host}, AskGpuHealth{});
  }
  std::ranges::sort(slow);
  if (std::exchange(status.stragglers, slow) != slow) ++context_.revision;
}

void TorchWatch::receive(HostIndex host, const GpuHealth& health) {
  if (warning_ && plan_.node_of(warning_->straggler.ranks.front()).host == host) warn(health.gpus);
}

void TorchWatch::warn(const std::vector<Gpu>& gpus) {
  const auto [ranks, share] = std::exchange(warning_, std::nullopt).value().straggler;
  const std::string who = ranks.size() == 1
                              ? plan_.describe(ranks)
                              : formatted("host {}, with {},", plan_.node_of(ranks.front()).name,
                                          plan_.name_ranks(ranks));
  std::string text = formatted("{} is a straggler: the others wait for it {}% of the time", who,
                               percent_of(share));
  for (const Gpu& gpu : gpus) {
    const auto has_it = [&](Rank rank) {
      return std::ranges::count(plan_.gpus_of(rank), gpu.index) > 0;
    };
    if (std::ranges::none_of(ranks, has_it)) continue;
    for (const std::string& warning : gpu.warnings)
      text += formatted("\nits GPU {} {}", gpu.index, printable(warning));
  }
  context_.say(Tone::warning,
               formatted("{}\ntrun status {} shows each rank's waiting", text, context_.spec.id));
}

}  // namespace trun
