#include "tests/sim/simulator.hpp"

#include <csignal>

namespace trun::sim {
namespace {

constexpr Duration connect_timeout = 4s;
constexpr Duration longest_run = 3600s;

}  // namespace

Simulator::Simulator(World& world, const JobSpec& spec)
    : machines(spec.host_list.hosts.size()),
      launcher(world),
      world_(world),
      spec_(spec),
      job_(spec) {}

template <class Work>
auto Simulator::timed(const Work& work) {
  const Instant began = Clock::now();
  auto result = work();
  if (!has_a_rank_exited_) time_in_job_ += Clock::now() - began;
  return result;
}

void Simulator::run() {
  const Instant end = world_.now() + longest_run;
  step(event::Begin{});
  tick();
  while (!job_.finished() && world_.now() < end && world_.advance()) {
  }
  world_.require(job_.finished(), "every job ends");
  verdicts.push_back(job_.status().failure);
  while (world_.now() < end && world_.advance()) {
  }
  for (const Machine& machine : machines) {
    world_.require(std::ranges::none_of(machine.agents, &SimulatedAgent::has_left_anything),
                   "no process outlives the job for long");
  }
}

void Simulator::tick() {
  step(event::Tick{});
  if (!job_.finished()) launcher.after(100ms, [this] { tick(); });
}

void Simulator::signal(int number) {
  launcher.after(0ms, [this, number] { step(event::Signalled{number}); });
}

void Simulator::sleep(Duration time) {
  if (launcher.is_frozen()) return;
  stop_clock_for(time);
  sleep_to_tell_ = time;
}

void Simulator::stop_clock_for(Duration time) {
  launcher.freeze(time);
  time_left_out_ += time;
}

void Simulator::step(Event event) {
  if (sleep_to_tell_ > 0ms) step(event::Slept{std::exchange(sleep_to_tell_, 0ms)});
  const auto* received = std::get_if<event::Received>(&event);
  if (received != nullptr && std::holds_alternative<RankExited>(received->message)) {
    has_a_rank_exited_ = true;
  }
  Actions actions =
      timed([&] { return job_.step(std::move(event), world_.now() - time_left_out_); });
  // The check takes time in proportion to the job's size, which the benchmark cannot afford.
  if (machines.size() <= 32) job_.check_invariants();
  for (Action& action : actions) perform(std::move(action));

  world_.has_job_started = job_.has_started();
  if (awaits_start_ && job_.status().state == State::running) {
    awaits_start_ = false;
    on_running();
  }
}

void Simulator::perform(Action action) {
  const auto handlers = Overloaded{
      [&](const action::Connect& order) { connect(order.host); },
      [&](const action::Disconnect& order) {
        Machine& machine = machines[order.host];
        ++machine.serial;
        if (machine.is_connected) machine.sockets.back().close();
        machine.is_connected = false;
      },
      [&](const action::Send& order) {
        const Encoded message = timed([&] { return encode_to_agent(order.message); });
        // No simulated rank reads these, and a copy for each of 10,000 hosts would fill the memory.
        if (std::holds_alternative<ReleasePayloads>(order.message)) {
          payload_bytes_sent += message.bytes->size() * order.hosts.size();
          return;
        }
        for (const HostIndex host : order.hosts) send(host, message);
      },
      [&](const action::Print& print) { bytes_shown += print.output.bytes.size(); },
      [&](const action::OpenStreams&) {
        awaits_start_ = true;
        host_counts.push_back(job_.plan().nodes.size());
        on_planned();
      },
      [&](const action::RecordAttempt& ended) { verdicts.push_back(ended.status.failure); },
      [&](const action::Suspend&) {
        // The launcher first gets through the bytes that it has already read.
        launcher.after(0ms, [this] {
          stop_clock_for(1ms + world_.up_to(20s));
          signal(SIGCONT);
        });
      },
      [](const auto&) {},
  };
  std::visit(handlers, action);
}

void Simulator::send(HostIndex host, const Encoded& message) {
  if (machines[host].is_connected) machines[host].sockets.back().send(message);
}

void Simulator::connect(HostIndex host) {
  Machine& machine = machines[host];
  const Duration wait = std::max(elapsed(world_.now(), machine.cut_until), world_.up_to(80ms));
  launcher.after(std::min(wait, connect_timeout), [=, this, &machine, serial = ++machine.serial] {
    if (machine.serial != serial) return;
    if (wait > connect_timeout) {
      step(event::Disconnected{host, "timed out"});
      return;
    }
    Socket::Handlers handlers{
        .on_message =
            [=, this](std::string_view bytes) {
              FromAgent message = timed([&] { return decode_from_agent(bytes); });
              if (const auto* request = std::get_if<WantContent>(&message)) {
                const std::string content(request->files.front().size, 'x');
                send(host, encode_to_agent(ContentBlock{.bytes = content}));
              } else {
                step(event::Received{host, std::move(message)});
              }
            },
        .on_end = [=, this] { step(event::Disconnected{host, "the connection closed"}); }};
    Socket::connect(machine.sockets.emplace_back(world_, launcher, to_hosts, machine.cut_until,
                                                 std::move(handlers)),
                    machine.agents.emplace_back(world_, to_launcher, machine.cut_until).socket());
    machine.is_connected = true;
    step(event::Connected{host});
  });
}

}  // namespace trun::sim
