#include "orchestrator/job/run.hpp"

#include <algorithm>
#include <array>
#include <variant>

#include "transport/text.hpp"
#include "transport/wait_status.hpp"

namespace trun {
namespace {

// A stop that takes longer than this says what it waits for.
constexpr Duration slow_stop = 1s;
// A failing rank often closes its connections well before it exits. After an echo, it gets this
// long to end by itself, because SIGTERM would wipe out its exit status.
constexpr Duration cause_wait = 3s;
constexpr std::size_t tail_bytes_max = 400;
constexpr std::size_t last_lines_shown_max = 8;

}  // namespace

Run::Run(Context& context, Plan plan, std::uint16_t master_port, bool may_restart)
    : context_(context),
      status_(context.status),
      plan_(std::move(plan)),
      may_restart_(may_restart),
      busy_by_host_(context.spec.host_list.hosts.size()),
      collectives_(plan_, context.spec.timing),
      store_(context, plan_, master_port),
      hosts_starting_(plan_.nodes.size()),
      ranks_left_(plan_.world_size()) {
  status_.ranks.clear();
  if (plan_.is_pool) pool_.emplace(context_, plan_);
  for (const Node& node : plan_.nodes) {
    nodes_[node.host] = &node;
    busy_.insert(node.host);
    busy_by_host_[node.host] = true;
    status_.ranks.resize(status_.ranks.size() + node.rank_count, {.host = node.name});
  }
  ++context_.revision;
}

void Run::receive(HostIndex host, FromAgent message) {
  const Instant now = context_.now;
  Actions& actions = context_.actions;
  std::visit(
      Overloaded{
          [&](const Started& started) { on_started(host, started); },
          [&](const RankExited& exited) {
            check_rank(host, exited.rank);
            on_exit(exited);
          },
          [&](const Finished& finished) { on_finished(host, finished); },
          [&](Output& output) { on_output(host, std::move(output)); },
          [&](const Usage& usage) { on_usage(host, usage); },
          [&](const RankAborted& aborted) { on_abort(host, aborted); },
          [&](const StoreState& state) { store_.update(state); },
          [&](const StoreClients& clients) { store_.receive(host, clients); },
          [&](const InputCredit& credit) { actions.emplace_back(action::ReadStdin{credit.bytes}); },
          [&](Arrivals& batch) { arrive(host, std::move(batch)); },
          [&](const Respawned& news) { pool_for(host, news.rank).on_respawn(news); },
          [&](const PoolOrder& order) { pool_for(host, 0).obey(order); },
          [&](const PoolCounts& counts) {
            if (pool_for(host, 0).count(counts)) hangs_.note_activity();
          },
          [&](const Withdrawal& withdrawal) {
            check_rank(host, withdrawal.ticket.rank);
            collectives_.withdraw(withdrawal.ticket, now, actions);
          },
          [&](RankReport& news) {
            check_rank(host, news.rank);
            news.report.kind == Report::Kind::progress
                ? hangs_.note_activity()
                : collectives_.report(std::move(news), now, actions);
          },
          [&](Stacks& stacks) {
            for (const RankStack& stack : stacks.ranks) check_rank(host, stack.rank);
            hangs_.receive(host, std::move(stacks));
            collect_stacks();
          },
          [](const ProbeResult& /*late*/) {},
          [](const auto&) { throw ProtocolError("a message that belongs before the start"); },
      },
      message);
}

void Run::on_output(HostIndex host, Output output) {
  check_rank(host, output.rank);
  if (output.stream > Stream::err) throw ProtocolError("output on an unknown stream");
  hangs_.note_activity();
  RankStatus& rank = status_.ranks[output.rank];
  keep_end(rank.tail, output.bytes, tail_bytes_max);
  rank.last_output = context_.now;
  context_.actions.emplace_back(action::Print{host, std::move(output)});
}

void Run::on_usage(HostIndex host, const Usage& usage) {
  for (const RankUsage& each : usage.ranks) {
    check_rank(host, each.rank);
    status_.ranks[each.rank].usage = each;
  }
}

void Run::arrive(HostIndex host, Arrivals batch) {
  for (Arrival& arrival : batch.arrivals) {
    check_rank(host, arrival.ticket.rank);
    const std::size_t before = context_.actions.size();
    collectives_.arrive(std::move(arrival), context_.now, context_.actions);
    if (context_.actions.size() > before) hangs_.note_activity();
  }
}

Pool& Run::pool_for(HostIndex host, Rank rank) {
  check_rank(host, rank);
  if (!pool_) throw ProtocolError("a pool's message in another job");
  return *pool_;
}

void Run::check_rank(HostIndex host, Rank rank) const {
  if (rank >= plan_.world_size() || plan_.node_of(rank).host != host) {
    throw ProtocolError(formatted("rank {} is not on this host", rank));
  }
}

void Run::on_started(HostIndex host, const Started& started) {
  const Node& node = *nodes_.at(host);
  const std::size_t count = started.pids.size();
  if (status_.ranks[node.first_rank].state == State::lost) return;
  if (status_.ranks[node.first_rank].state != State::starting ||
      (started.problem ? count >= node.rank_count : count != node.rank_count)) {
    throw ProtocolError("a start that does not match the plan");
  }
  Rank rank = node.first_rank;
  for (const int pid : started.pids) {
    status_.ranks[rank].state = State::running;
    status_.ranks[rank++].pid = pid;
  }
  ++context_.revision;
  if (const auto& problem = started.problem) {
    status_.ranks[rank].state = State::failed;
    status_.ranks[rank].exit_code = problem->exit_status;
    stop({FailureKind::rank, problem->exit_status,
          formatted("{} could not start: {}", plan_.describe(std::array{rank}),
                    printable(problem->text, 1000)),
          rank, node.name},
         context_.spec.timing.failure_grace);
  }
  if (!started.problem && --hosts_starting_ == 0 && !is_stopping()) status_.state = State::running;
}

void Run::on_exit(const RankExited& exited) {
  RankStatus& rank = status_.ranks[exited.rank];
  if (rank.state == State::lost) return;
  if (rank.state != State::running) throw ProtocolError("the exit of a rank that was not running");
  const int code = exit_code_of(exited.wait_status);
  rank.exit_code = code;
  rank.usage.reset();
  rank.state = code == 0 ? State::succeeded : State::failed;
  if (exited.signal_sent != 0) rank.state = State::stopped;
  ++context_.revision;
  if (pool_ && exited.rank > 0) {
    if (!is_stopping() && exited.signal_sent == 0) pool_->on_exit(exited);
    return;
  }
  ranks_left_ = pool_ ? 0 : ranks_left_ - 1;
  blame_.add(exited, rank.pid.value_or(0),
             collectives_.cause_of_exit(exited.rank, code, context_.now));
  stop_if_certain();
  collectives_.rank_exited(exited.rank, context_.now, context_.actions);
}

void Run::on_abort(HostIndex host, const RankAborted& aborted) {
  check_rank(host, aborted.rank);
  if (is_stopping() && !blame_.has_failure()) return;
  blame_.add(aborted, status_.ranks[aborted.rank].pid.value_or(0),
             collectives_.cause_of_exit(aborted.rank, 1, context_.now));
  stop_if_certain();
}

void Run::stop_if_certain() {
  if (blame_.has_failure()) stop_due_ = std::min(stop_due_, context_.now + cause_wait);
  if (ranks_left_ == 0 || blame_.is_certain()) begin_stop(context_.spec.timing.failure_grace);
}

void Run::on_finished(HostIndex host, const Finished& finished) {
  if (!is_stopping()) lose_host(host, "trun's agent ended its ranks unasked");
  end_host(host);
  if (finished.survivors.empty()) return;
  std::vector<std::string> pids;
  pids.reserve(finished.survivors.size());
  for (const int pid : finished.survivors) pids.push_back(std::to_string(pid));
  context_.say(
      Tone::error,
      formatted(
          "{}: SIGKILL did not end pid {}; it is stuck in the kernel, or belongs to another user",
          context_.name_of(host), list_some(pids)));
}

void Run::lose_host(HostIndex host, const std::string& reason) {
  if (!lost_.insert(host).second) return;
  const Node& node = *nodes_.at(host);
  if (pool_ && node.first_rank > 0) {
    pool_->lose(node, reason);
    return;
  }
  std::vector<Rank> ranks;
  for (Rank rank = node.first_rank; rank < node.first_rank + node.rank_count; ++rank) {
    if (!has_ended(status_.ranks[rank].state)) ranks.push_back(rank);
  }
  if (ranks.empty()) {
    context_.say(Tone::warning,
                 formatted("host {} lost after its ranks had ended: {}", node.name, reason));
    return;
  }
  const std::string with =
      pool_ ? "the driver" : (ranks.size() == 1 ? "rank " : "ranks ") + format_ranges(ranks);
  const std::string text = formatted("host {} lost, with {}: {}", node.name, with, reason);
  if (blame_.is_certain()) context_.say(Tone::warning, text);
  stop({FailureKind::host, exit_status::host, text, ranks.front(), node.name},
       context_.spec.timing.failure_grace);
}

void Run::end_host(HostIndex host) {
  busy_.erase(host);
  busy_by_host_[host] = false;
  hangs_.host_ended(host);
  collect_stacks();
}

void Run::tick(const event::Tick& tick) {
  collectives_.tick(context_.now, context_.actions);
  collect_stacks();
  if (context_.now >= stop_due_) begin_stop(context_.spec.timing.failure_grace);
  if (is_stopping()) {
    note_slow_stop();
    return;
  }
  if (tick.reader_is_behind) hangs_.note_activity();
  store_.tick();
  publish_waiting();
  warn_of_long_wait();
  hangs_.check();
}

void Run::ask_stacks() {
  hangs_.ask_stacks();
  collect_stacks();
}

void Run::collect_stacks() {
  const auto stall = hangs_.collect();
  if (stall && !is_stopping()) stop(*stall, context_.spec.timing.failure_grace);
}

void Run::publish_waiting() {
  auto waiting = collectives_.waiting(context_.now);
  if (!waiting) waiting = store_.waiting();
  const auto& before = status_.waiting;
  // A reader works out the time from the record, so a wait that only grows is no change.
  const bool same = waiting && before && waiting->description == before->description &&
                    waiting->missing == before->missing && waiting->waited > before->waited;
  if (!same && (waiting || before)) ++context_.revision;
  status_.waiting = std::move(waiting);
}

void Run::warn_of_long_wait() {
  const Duration interval = context_.spec.timing.barrier_warn;
  const std::optional<WaitingStatus>& wait = status_.waiting;
  if (interval == 0ms || !wait || wait->waited < interval ||
      context_.now - last_warning_ < interval)
    return;
  last_warning_ =
      context_.now - wait->waited % interval;  // On the beat, so that warnings do not drift.
  std::string text = formatted("{} has waited {} for {}", wait->description,
                               format_duration(wait->waited - wait->waited % interval),
                               describe_absent(plan_, wait->missing));
  for (const Rank rank :
       std::span(wait->missing).first(std::min(wait->missing.size(), last_lines_shown_max))) {
    const std::string line = last_line(status_.ranks[rank].tail);
    text += formatted("\n  {} {}{}", plan_.describe(std::array{rank}),
                      has_ended(status_.ranks[rank].state) ? "has exited, and " : "",
                      line.empty() ? "has printed nothing" : "last printed: " + line);
  }
  context_.say(Tone::warning, std::move(text));
}

void Run::stop(const Failure& cause, Duration grace) {
  if (is_stopping() && !blame_.has_failure()) return;  // All ranks have succeeded.
  blame_.add(cause);
  begin_stop(grace);
}

void Run::begin_stop(Duration grace) {
  if (is_stopping()) return;
  stop_began_ = context_.now;
  if (blame_.has_failure()) status_.failure = blame_.verdict();
  status_.state = may_restart_ && status_.failure ? State::restarting : State::stopping;
  status_.waiting.reset();
  ++context_.revision;
  send_stop(grace);
}

void Run::kill() {
  slow_stop_noted_ = true;
  send_stop(0ms);
}

void Run::send_stop(Duration grace) {
  kill_at_ = std::min(kill_at_, context_.now + grace);
  context_.send({busy_.begin(), busy_.end()}, Stop{grace});
}

void Run::note_slow_stop() {
  if (!status_.failure || busy_.empty() || slow_stop_noted_) return;
  const Instant now = context_.now;
  const bool interrupted = status_.failure->kind == FailureKind::interrupted;
  if (now - stop_began_.value() < (interrupted ? slow_stop / 4 : slow_stop)) return;
  slow_stop_noted_ = true;
  std::vector<std::string> hosts;
  hosts.reserve(busy_.size());
  for (const HostIndex host : busy_) hosts.push_back(context_.name_of(host));
  const std::vector<Rank> running = ranks_running();
  const auto left = std::chrono::ceil<std::chrono::seconds>(std::max(kill_at_, now) - now);
  context_.say(Tone::warning, formatted("{}; waiting{} for {} to stop (Ctrl-C kills at once)",
                                        first_line(status_.failure->reason),
                                        left > 0s ? " up to " + format_duration(left) : "",
                                        running.empty() ? "processes on " + list_some(hosts)
                                                        : plan_.describe(running)));
}

std::vector<Rank> Run::ranks_running() const {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < plan_.world_size(); ++rank) {
    if (!has_ended(status_.ranks[rank].state) && is_busy(plan_.node_of(rank).host))
      ranks.push_back(rank);
  }
  return ranks;
}

std::optional<Failure> Run::conclude() {
  for (RankStatus& rank : status_.ranks) {
    if (!has_ended(rank.state)) rank.state = rank.pid ? State::lost : State::stopped;
  }
  if (!blame_.has_failure()) return std::nullopt;
  Failure failure = blame_.verdict();
  const std::vector<Host>& hosts = context_.spec.host_list.hosts;
  if (failure.rank && !hosts[plan_.node_of(*failure.rank).host].is_local &&
      contains(failure.reason, "ModuleNotFoundError: ") &&
      split(failure.reason, '\n').size() < verdict_lines_max) {
    failure.reason +=
        "\nfor a package, activate here an environment that the hosts have at the same path";
    if (!context_.spec.project.sync) failure.reason += "; for your own module, add --sync";
  }
  return failure;
}

}  // namespace trun
