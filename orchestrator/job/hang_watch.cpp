#include "orchestrator/job/hang_watch.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t frames_in_verdict_max = 12;

}  // namespace

void HangWatch::check() {
  const Timing& timing = context_.spec.timing;
  const Duration quiet = elapsed(last_activity_, context_.now);
  if (timing.barrier_warn > 0ms && quiet >= timing.barrier_warn) warn_of_stragglers(quiet);
  if (timing.stall_timeout == 0ms || stalled_ || quiet < timing.stall_timeout / 2) return;
  if (halfway_warned_ != last_activity_) {
    halfway_warned_ = last_activity_;
    context_.say(
        Tone::warning,
        formatted("no output and no finished collective for {}; the job counts as stalled at {} "
                  "(--stall-timeout)\ntrun cannot see MPI's collectives\nsee where its "
                  "ranks are: trun stacks {}",
                  format_duration(timing.stall_timeout / 2), format_duration(timing.stall_timeout),
                  context_.spec.id));
  }
  stalled_ = quiet >= timing.stall_timeout;
  if (stalled_) ask_stacks();
}

void HangWatch::warn_of_stragglers(Duration quiet) {
  // One role may well finish long before another.
  if (stragglers_warned_ == last_activity_ || !plan_.worlds.empty()) return;
  std::vector<Rank> done;
  std::vector<Rank> running;
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    (context_.status.ranks[rank].state == State::succeeded ? done : running).push_back(rank);
  }
  if (done.empty() || running.empty()) return;
  stragglers_warned_ = last_activity_;
  context_.say(
      Tone::warning,
      formatted(
          "{} exited 0, but {} {} been silent for {}\nif that is a hang, see where: trun stacks {}",
          plan_.describe(done), plan_.describe(running), running.size() == 1 ? "has" : "have",
          format_duration(quiet - quiet % context_.spec.timing.barrier_warn), context_.spec.id));
}

void HangWatch::ask_stacks() {
  if (round_) return;
  round_.emplace(plan_, busy_, context_.now);
  context_.send({busy_.begin(), busy_.end()}, AskStacks{});
}

void HangWatch::receive(HostIndex host, Stacks stacks) {
  if (round_) round_->receive(host, std::move(stacks.ranks));
}

void HangWatch::host_ended(HostIndex host) {
  if (round_) round_->give_up(host);
}

std::optional<Failure> HangWatch::collect() {
  if (!round_ || !round_->is_over(context_.now)) return std::nullopt;
  context_.actions.emplace_back(
      action::ShowStacks{round_->report(context_.status.ranks), stalled_});
  std::optional<Failure> failure;
  if (stalled_) failure = describe_stall(*round_);
  stalled_ = false;
  round_.reset();
  return failure;
}

std::optional<Rank> HangWatch::only_rank_left() const {
  const std::vector<RankStatus>& ranks = context_.status.ranks;
  const auto runs = [](const RankStatus& rank) { return !has_ended(rank.state); };
  if (ranks.size() < 2 || std::ranges::count_if(ranks, runs) != 1) return std::nullopt;
  return static_cast<Rank>(std::ranges::find_if(ranks, runs) - ranks.begin());
}

Failure HangWatch::describe_stall(const StackRound& round) const {
  Failure failure{
      FailureKind::timeout, exit_status::timeout,
      formatted("the job stalled: no output and no finished collective for {} (--stall-timeout)",
                format_duration(context_.spec.timing.stall_timeout))};
  const auto odd = round.odd_ranks();
  if (const auto& waiting = context_.status.waiting; waiting && !waiting->missing.empty()) {
    failure.rank = waiting->missing.front();
    failure.reason += formatted("\n{} was waiting for {}", waiting->description,
                                plan_.describe(waiting->missing));
    if (!waiting->details.empty()) failure.reason += "\n" + waiting->details;
  } else if (odd) {
    failure.rank = odd->ranks.front();
    failure.reason += formatted("\n{} stood apart from the rest, in:", plan_.describe(odd->ranks));
    const auto frames = split(odd->frames, '\n');
    for (std::size_t at = 1; at < frames.size() && at <= frames_in_verdict_max; ++at) {
      failure.reason += formatted("\n{}", frames[at]);
    }
  } else if (const auto last = only_rank_left()) {
    failure.rank = last;
    failure.reason += formatted("\nonly {} had not exited", plan_.describe(std::array{*last}));
  }
  if (failure.rank) failure.host = plan_.node_of(*failure.rank).name;
  failure.reason += "\nevery rank's stack is in stacks.txt, beside the logs";
  return failure;
}

}  // namespace trun
