#include "tests/sim/simulator.hpp"

#include <algorithm>
#include <csignal>
#include <utility>
#include <variant>

namespace trun::sim {

Simulator::Simulator(World& world, const JobSpec& spec)
    : world_(world), spec_(spec), job_(spec), machines_(spec.host_list.hosts.size()) {}

void Simulator::scatter(std::size_t count) {
  for (; count > 0; --count) {
    world_.after(world_.up_to(world_.roll(1) == 0 ? 400ms : 15s), [this] {
      const auto fault =
          static_cast<Fault>(world_.roll(static_cast<std::size_t>(Fault::interrupt)));
      const Rank rank = world_.roll(3);
      inject(fault, rank, world_.roll(machines_.size() - 1));
    });
  }
}

void Simulator::run() {
  step(event::Begin{});
  tick();
  while (!job_.finished() && world_.now() < Instant() + 3600s && world_.advance()) {
  }
  world_.require(job_.finished(), "every run ends");
  if (!attempts_.empty() && !attempts_.back().verdict)
    attempts_.back().verdict = job_.status().failure;
  const Instant clean_by =
      world_.now() + spec_.timing.host_timeout + spec_.timing.interrupt_grace + 1s;
  while (world_.now() < clean_by && world_.advance()) {
  }
  for (const auto& [attempt, count] : world_.running_by_attempt)
    world_.require(count == 0, "no rank outlives its lease");
}

void Simulator::tick() {
  step(event::Tick{});
  if (!job_.finished())
    world_.at(std::max(world_.now(), suspended_until_) + 100ms, [this] { tick(); });
}

void Simulator::step(Event event) {
  if (world_.now() < suspended_until_) {
    world_.at(suspended_until_, [this, event] { step(event); });
    return;
  }
  const auto* received = std::get_if<event::Received>(&event);
  a_rank_has_exited_ =
      a_rank_has_exited_ ||
      (received != nullptr && std::holds_alternative<RankExited>(received->message));
  const Instant began = Clock::now();
  Actions actions = job_.step(std::move(event), world_.now() - time_suspended_);
  if (!a_rank_has_exited_) time_in_job_ += Clock::now() - began;
  for (Action& action : actions) perform(std::move(action));

  if (job_.status().state != State::running || std::exchange(injected_, true) ||
      attempts_.size() > faults.size())
    return;
  const Rank rank = world_.roll(job_.plan().world_size() - 1);
  const Node& node = job_.plan().node_of(rank);
  attempts_.back() = {faults[attempts_.size() - 1], rank, node.name};
  world_.after(world_.up_to(150ms), [this, fault = attempts_.back().fault, rank, host = node.host] {
    inject(fault, rank, host);
  });
}

void Simulator::perform(Action action) {
  std::visit(Overloaded{
                 [&](const action::Connect& order) { connect(order.host); },
                 [&](const action::Disconnect& order) {
                   ++machines_[order.host].connection;
                   if (const auto agent = std::exchange(machines_[order.host].agent, nullptr)) {
                     carry(order.host, false, [agent] { agent->lose_launcher(); });
                   }
                 },
                 [&](action::Send& send) {
                   const auto message = std::make_shared<const ToAgent>(std::move(send.message));
                   for (const HostIndex host : send.hosts) {
                     const auto agent = machines_[host].agent;
                     if (agent) carry(host, false, [agent, message] { agent->receive(*message); });
                   }
                 },
                 [&](const action::OpenStreams&) {
                   attempts_.emplace_back();
                   injected_ = false;
                 },
                 [&](const action::RecordAttempt& ended) {
                   attempts_.back().verdict = ended.status.failure;
                 },
                 [&](const action::Suspend&) {
                   const Duration pause = 1ms + world_.up_to(20s);
                   suspended_until_ = world_.now() + pause;
                   time_suspended_ += pause;
                   step(event::Signalled{SIGCONT});
                 },
                 [](const auto&) {},
             },
             action);
}

void Simulator::connect(HostIndex host) {
  const auto report = [this, host, connection = ++machines_[host].connection](const Event& event) {
    if (machines_[host].connection == connection) step(event);
  };
  if (machines_[host].cut_until > world_.now() + 4s) {
    world_.after(4s, [=] { report(event::Disconnected{host, "timed out"}); });
    return;
  }
  machines_[host].last_delivery = {};
  const auto send = [this, host, report](const Event& event) {
    carry(host, true, [=] { report(event); });
  };
  machines_[host].agent = std::make_shared<SimulatedAgent>(
      world_, [=](FromAgent message) { send(event::Received{host, std::move(message)}); },
      [=] { send(event::Disconnected{host, "the connection closed"}); });
  machines_[host].all_agents.emplace_back(machines_[host].agent);
  send(event::Connected{host});
}

void Simulator::carry(HostIndex host, bool to_launcher, std::function<void()> deliver) {
  Machine& machine = machines_[host];
  Instant& last = machine.last_delivery.at(to_launcher ? 1 : 0);
  last = std::max({last, machine.cut_until, world_.now() + world_.up_to(40ms)});
  world_.at(last, std::move(deliver));
}

void Simulator::on_agent(HostIndex host, const std::function<void(SimulatedAgent&)>& action) {
  for (const auto& each : machines_[host].all_agents) {
    if (const auto agent = each.lock()) action(*agent);
  }
}

void Simulator::inject(Fault fault, Rank rank, HostIndex host) {
  const Duration timeout = spec_.timing.host_timeout;
  const auto cut = [&](Duration time) {
    machines_[host].cut_until = std::max(machines_[host].cut_until, world_.now() + time);
  };
  const auto on_own_agent = [this, agent = machines_[host].agent](Duration delay,
                                                                  const auto& action) {
    if (agent) world_.after(delay, [agent, action] { action(*agent); });
  };
  if (fault == Fault::hang || fault == Fault::slow_exit)
    on_own_agent(0ms, [=](auto& agent) { agent.hang(rank); });
  if (fault == Fault::exit || fault == Fault::slow_exit || fault == Fault::kill) {
    on_own_agent(fault == Fault::slow_exit ? 1500ms : 0ms, [=](auto& agent) {
      agent.exit(rank, fault == Fault::kill ? SIGKILL : 7 << 8, "ValueError: boom");
    });
    const Rank peer = world_.roll(job_.plan().world_size());
    const auto its =
        peer < job_.plan().world_size() ? machines_[job_.plan().node_of(peer).host].agent : nullptr;
    if (peer != rank && its)
      its->exit(peer, 1 << 8, "RuntimeError: [gloo] Connection closed by peer");
  }
  if (fault == Fault::crash) on_agent(host, &SimulatedAgent::crash);
  if (fault == Fault::crash || fault == Fault::long_cut) cut(timeout + 500ms + world_.up_to(20s));
  if (fault == Fault::short_cut) cut(world_.up_to(timeout / 3));
  if (fault == Fault::suspend) step(event::Signalled{SIGTSTP});
  if (fault == Fault::interrupt) step(event::Signalled{SIGINT});
}

}  // namespace trun::sim
