#include "tests/sim/simulated_host.hpp"

#include <csignal>
#include <utility>
#include <variant>

#include "transport/text.hpp"

namespace trun::sim {

void SimulatedAgent::receive(const ToAgent& message) {
  if (dead_) return;
  std::visit(Overloaded{
                 [&](const Survey& survey) { answer(survey); },
                 [&](const Probe& probe) {
                   for (const ProbeTarget& target : probe.targets) send_(ProbeResult{target});
                 },
                 [&](const Start& order) { start(order); },
                 [&](const Release& order) { release(order); },
                 [&](const Stop& order) { stop(order.grace); },
                 [&](const Heartbeat& beat) { renew(Instant() + beat.sent); },
                 [&](const Pause& order) {
                   resumes_from_ = order.paused ? Instant::max() : world_.now();
                   if (order.paused) set_paused(true);
                   order.paused ? send_(order) : send_(Heartbeat{elapsed({}, world_.now())});
                 },
                 [&](const Dismiss&) {
                   dismissed_ = true;
                   leave_if_done();
                 },
                 [](const auto&) {},
             },
             message);
}

void SimulatedAgent::later(Duration delay, const std::function<void()>& action) {
  world_.after(delay, [this, self = shared_from_this(), attempt = attempt_, action] {
    if (dead_ || attempt != attempt_) return;
    paused_ ? later(1s, action) : action();
  });
}

void SimulatedAgent::answer(const Survey& survey) {
  world_.require(!busy_, "a host is surveyed only when it has no ranks");
  if (std::exchange(survey_, survey).command.empty()) {
    renew(world_.now());
    beat();
  }
  const std::string address = formatted("10.0.{}.{}", survey.host / 256, survey.host % 256);
  send_(Facts{
      .addresses = {{.interface = "eth0", .address = address, .prefix_length = 8, .probe_port = 1}},
      .network_stack = address,
      .free_port = 1,
      .round = survey.round});
}

void SimulatedAgent::start(const Start& start) {
  world_.require(!busy_, "a host gets one start at a time");
  if (dismissed_) return;
  busy_ = true;
  attempt_ = start.attempt;
  world_size_ = parse_unsigned(start.variables.at("WORLD_SIZE")).value();
  for (Rank rank = start.first_rank; ranks_.size() < start.rank_variables.size(); ++rank) {
    ranks_[rank] = {};
    work(rank);
  }
  paused_ = true;
  set_paused(false);
  send_(Started{.pids = std::vector<std::int32_t>(ranks_.size(), 100)});
}

void SimulatedAgent::set_paused(bool paused) {
  if (std::exchange(paused_, paused) == paused || ranks_.empty()) return;
  std::size_t& running = world_.running_by_attempt[attempt_];
  running = paused ? running - ranks_.size() : running + ranks_.size();
  for (const auto& [attempt, count] : world_.running_by_attempt) {
    world_.require(paused || attempt == attempt_ || count == 0, "two attempts never overlap");
  }
}

void SimulatedAgent::work(Rank rank) {
  later(200ms + world_.up_to(300ms), [this, rank] {
    const auto process = ranks_.find(rank);
    if (process == ranks_.end() || process->second.hangs) return;
    if (process->second.passed == world_.barriers) return exit(rank, 0, "");
    ++world_.arrived_by_attempt_and_barrier[{attempt_, process->second.passed}];
    process->second.serial = ++serial_;
    const Signature barrier{.world_size = static_cast<std::uint32_t>(world_size_)};
    send_(Arrivals{{{{rank, serial_}, {barrier}}}});
  });
}

void SimulatedAgent::release(const Release& release) {
  for (const Ticket& ticket : release.tickets) {
    const auto process = ranks_.find(ticket.rank);
    if (process == ranks_.end() || process->second.serial != ticket.serial || process->second.hangs)
      continue;
    if (release.verdict.status != CallStatus::ok) {
      later(world_.up_to(50ms), [this, rank = ticket.rank] { exit(rank, 1 << 8, ""); });
      continue;
    }
    world_.require(
        world_.arrived_by_attempt_and_barrier[{attempt_, process->second.passed++}] == world_size_,
        "a barrier never opens early");
    work(ticket.rank);
  }
}

void SimulatedAgent::exit(Rank rank, int wait_status, const std::string& last_words,
                          int signal_sent) {
  if (ranks_.erase(rank) == 0) return;
  if (!paused_) --world_.running_by_attempt[attempt_];
  send_(RankExited{rank, wait_status, signal_sent, last_words});
}

void SimulatedAgent::hang(Rank rank) {
  if (ranks_.contains(rank)) ranks_[rank].hangs = true;
}

void SimulatedAgent::stop(Duration grace) {
  if (!busy_) return;
  const auto end = [this](int signal) {
    if (!std::exchange(busy_, false)) return;
    while (!ranks_.empty()) exit(ranks_.begin()->first, signal, "", signal);
    send_(Finished{});
    leave_if_done();
  };
  if (grace == 0ms) return end(SIGKILL);
  const bool stubborn = !ranks_.empty() && world_.roll(3) == 0;
  for (auto& [rank, process] : ranks_) process.hangs = true;
  later(stubborn ? grace : world_.up_to(20ms), [=] { end(stubborn ? SIGKILL : SIGTERM); });
}

void SimulatedAgent::beat() {
  world_.after(survey_.host_timeout / 10, [this, self = shared_from_this()] {
    if (dead_) return;
    if (!paused_) send_(Heartbeat{elapsed({}, world_.now())});
    beat();
  });
}

void SimulatedAgent::renew(Instant sent) {
  if (paused_ && sent < resumes_from_) return;
  lease_end_ = sent + survey_.host_timeout;
  if (lease_end_ > world_.now()) set_paused(false);
  world_.at(lease_end_, [this, self = shared_from_this()] {
    if (!dead_ && !paused_ && world_.now() >= lease_end_) lose_launcher();
  });
}

void SimulatedAgent::lose_launcher() {
  send_ = [](const FromAgent&) {};
  dismissed_ = true;
  stop(paused_ ? 0ms : survey_.orphan_grace);
  leave_if_done();
}

void SimulatedAgent::leave_if_done() {
  if (dismissed_ && !busy_ && !std::exchange(dead_, true)) hang_up_();
}

void SimulatedAgent::crash() {
  set_paused(true);
  ranks_.clear();
  dead_ = true;
}

}  // namespace trun::sim
