#include "tests/sim/simulated_agent.hpp"

#include "base/text.hpp"

namespace trun::sim {

SimulatedAgent::Attempt::Attempt(SimulatedAgent& agent, const Start& start)
    : calls(start, [&agent](const FromAgent& message) { agent.send(message); }),
      ranks(agent.world_, start,
            {.call =
                 [this, &agent](Rank rank, ProcessId pid, const Call& call) {
                   agent.during(*this, [=, this, &agent] {
                     calls.add(static_cast<CallQueue::Caller>(pid), rank, call, agent.world_.now());
                   });
                 },
             .send =
                 [this, &agent](const FromAgent& message) {
                   agent.during(*this, [&agent, message] { agent.send(message); });
                 },
             .on_exit =
                 [this, &agent](Rank rank, ProcessId pid, int wait_status) {
                   keeper.post(keeper_event::Reaped{pid, wait_status});
                   agent.during(*this, [=, this, &agent] {
                     calls.remove(static_cast<CallQueue::Caller>(pid), rank, agent.world_.now());
                   });
                 }}),
      keeper(
          agent.world_, start, ranks,
          [this, &agent](const HostEvent& event) {
            agent.during(*this, [&agent, event] { agent.step(event); });
          },
          [&agent] { agent.kill(); }) {}

SimulatedAgent::SimulatedAgent(World& world, Bottleneck& way_out, const Instant& cut_until)
    : world_(world),
      socket_(world, process_, way_out, cut_until,
              {.on_message =
                   [this](std::string_view bytes) {
                     step(host_event::Received{decode_to_agent(bytes)});
                   },
               .on_end = [this] { step(host_event::LauncherGone{}); }}) {
  process_.after(0ms, [this] { step(host_event::Tick{}); });
}

void SimulatedAgent::kill() {
  process_.kill();
  socket_.close();
  if (attempt() != nullptr) attempt()->keeper.post(keeper_event::AgentGone{});
}

bool SimulatedAgent::has_left_anything() const {
  return process_.is_alive() || std::ranges::any_of(attempts_, [](const auto& each) {
           return each->keeper.process().is_alive() || !each->ranks.empty();
         });
}

void SimulatedAgent::during(Attempt& attempt, const Deed& deed) {
  process_.after(0ms, [this, &attempt, deed] {
    if (!attempt.is_open) return;
    deed();
    const Instant due = attempt.calls.batch_due();
    if (due == Instant::max()) return;
    process_.at(due, [&attempt] {
      if (attempt.is_open) attempt.calls.send_batch();
    });
  });
}

void SimulatedAgent::step(HostEvent event) {
  HostActions actions = machine_.step(std::move(event), world_.now());
  machine_.check_invariants();
  for (HostAction& action : actions) perform(std::move(action));
  process_.wake_at(machine_.next_tick(), [this] { step(host_event::Tick{}); });
}

void SimulatedAgent::perform(HostAction action) {
  namespace act = host_action;
  const auto handlers = Overloaded{
      [&](const act::Send& each) { send(each.message); },
      [&](const act::Prepare& each) { prepare(each.message); },
      [&](const act::StartRanks& each) {
        attempts_.push_back(std::make_unique<Attempt>(*this, each.start));
      },
      [&](const act::Serve& each) { serve(each.message); },
      [&](const act::OrderKeeper& each) {
        attempt()->keeper.post(keeper_event::Ordered{each.order});
      },
      [&](act::ReportExit& each) {
        each.exited.stderr_tail = attempt()->ranks.stderr_tail(each.exited.rank);
        send(each.exited);
      },
      [&](act::KillDescendants&) {
        attempt()->keeper.kill();
        during(*attempt(), [this] { step(host_event::Cleared{}); });
      },
      [&](act::CheckGpus&) { during(*attempt(), [this] { step(host_event::GpusChecked{}); }); },
      [&](act::CloseAttempt&) { attempt()->is_open = false; },
      [&](act::DropLauncher&) {
        socket_.close();
        has_launcher_ = false;
        if (is_exiting_) kill();
      },
      [&](act::Exit&) {
        is_exiting_ = true;
        if (has_launcher_) {
          socket_.when_flushed([this] { kill(); });
        } else {
          kill();
        }
      },
  };
  std::visit(handlers, action);
}

void SimulatedAgent::prepare(const ToAgent& message) {
  if (const auto disk = world_.disks.find(host_); disk != world_.disks.end()) {
    if (const auto reply = disk->second.answer(message)) {
      replies_due_ = std::max(replies_due_, world_.now()) + world_.up_to(20ms);
      process_.at(replies_due_, [this, reply] { send(*reply); });
    }
  }
  const auto handlers = Overloaded{
      [&](const Survey& survey) { answer(survey); },
      [&](const Probe& probe) {
        for (const ProbeTarget& target : probe.targets) send(ProbeResult{target});
      },
      [&](const Stage& stage) {
        file_bytes_ = stage.project.value().manifest.size;
        // The work folder's lock may be held for far longer than the lease.
        const Duration wait = world_.one_in(20) ? 20s : 10ms;
        process_.after(wait, [this] { send(NeedsSource{"project"}); });
      },
      // Links between hosts are not simulated, so each host acts as if its source had failed.
      [&](const UseSource&) { send(WantContent{.files = {{.size = file_bytes_}}}); },
      [&](const ContentBlock&) {
        has_files_ = true;
        send(Staged{});
      },
      [](const auto&) {},
  };
  std::visit(handlers, message);
}

void SimulatedAgent::answer(const Survey& survey) {
  host_ = survey.host;
  const std::string address = formatted("10.0.{}.{}", survey.host / 256, survey.host % 256);
  send(Facts{.addresses = {{.interface = "eth0",
                            .address = address,
                            .prefix_length = 8,
                            .probe_port = 1,
                            .file_port = 2}},
             .network_stack = address,
             .free_port = 1,
             .needs_staging = survey.project.sync && !has_files_,
             .round = survey.round});
}

void SimulatedAgent::serve(const ToAgent& message) {
  Attempt& now = *attempt();
  if (const auto* news = std::get_if<PoolNews>(&message)) now.ranks.tell_driver(*news);
  const auto* release = std::get_if<Release>(&message);
  if (release == nullptr) return;
  for (const CallQueue::Caller caller : now.calls.release(release->tickets, world_.now())) {
    now.ranks.answer(static_cast<ProcessId>(caller), release->result);
  }
}

}  // namespace trun::sim
