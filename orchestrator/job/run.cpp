#include "orchestrator/job/run.hpp"

#include <algorithm>
#include <array>
#include <variant>

#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "orchestrator/job/missing_files.hpp"

namespace trun {
namespace {

constexpr std::size_t warnings_max = 16;
// A stop that takes longer than this says what it waits for.
constexpr Duration slow_stop = 1s;
// A failing rank often closes its connections well before it exits. After a follower's exit, it
// gets this long to end by itself, because SIGTERM would wipe out its exit status.
constexpr Duration cause_wait = 3s;
// A wait that is measured anew may come out a little shorter.
constexpr Duration wait_jitter = 500ms;
constexpr std::size_t tail_bytes_max = 400;
constexpr std::size_t last_lines_shown_max = 8;

}  // namespace

Run::Run(Context& context, Plan plan, const std::vector<std::uint16_t>& master_ports,
         bool may_restart)
    : context_(context),
      status_(context.status),
      plan_(std::move(plan)),
      may_restart_(may_restart),
      busy_by_host_(context.spec.host_list.hosts.size()),
      worlds_(context, plan_, master_ports, [this] { hangs_.note_activity(); }) {
  status_.ranks.clear();
  status_.stragglers.clear();
  status_.attempt_started = context.calendar_time();
  if (plan_.main_role().on_exit == OnExit::respawn) pool_.emplace(context_, plan_);
  for (const Node& node : plan_.nodes) {
    nodes_[node.host] = &node;
    busy_.insert(node.host);
    starting_.insert(node.host);
    busy_by_host_[node.host] = true;
    status_.ranks.resize(status_.ranks.size() + node.rank_count, {.host = node.name});
  }
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    if (is_awaited(rank)) ++ranks_left_;
    if (plan_.role_of(rank).has_own_name()) status_.ranks[rank].role = plan_.role_of(rank).name;
    status_.ranks[rank].index_in_role = plan_.ranks[rank].index_in_role;
  }
  ++context_.revision;
}

void Run::receive(HostIndex host, FromAgent message) {
  if (worlds_.receive(host, message)) return;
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
          [&](const TorchSeen&) { torch_.add_host(host); },
          [&](TorchStates& states) { on_torch_states(host, std::move(states)); },
          [&](const GpuHealth& health) { torch_.receive(host, health); },
          [&](const GpuTroubles& found) { gpu_findings_.add(host, found); },
          [&](const RankAborted& aborted) { on_abort(host, aborted); },
          [&](const HostWarning& warning) {
            if (warnings_told_.size() < warnings_max && warnings_told_.insert(warning.text).second)
              context_.say(Tone::warning, warning.text);
          },
          [&](const InputCredit& credit) { actions.emplace_back(action::ReadStdin{credit.bytes}); },
          [&](const Respawned& news) {
            check_rank(host, news.rank);
            pool().on_respawn(news);
          },
          [&](const PoolOrder& order) { pool_driven_from(host).obey(order); },
          [&](const PoolCounts& counts) {
            if (pool_driven_from(host).count(counts)) hangs_.note_activity();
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
  if (!usage.warning.empty() && !is_stopping()) {
    context_.say(Tone::warning,
                 formatted("{}: {}", context_.name_of(host), printable(usage.warning, 400)));
  }
  for (const RankUsage& each : usage.ranks) {
    check_rank(host, each.rank);
    status_.ranks[each.rank].usage = each;
  }
}

void Run::on_torch_states(HostIndex host, TorchStates states) {
  for (const TorchState& state : states.ranks) check_rank(host, state.rank);
  if (!is_stopping() && torch_.receive(host, std::move(states))) hangs_.note_activity();
}

Pool& Run::pool() {
  if (!pool_) throw ProtocolError("a pool's message in another job");
  return *pool_;
}

Pool& Run::pool_driven_from(HostIndex host) {
  if (pool().driver_host() != host) throw ProtocolError("the driver is not on this host");
  return pool();
}

void Run::on_started(HostIndex host, const Started& started) {
  const Node& node = *nodes_.at(host);
  const std::size_t count = started.pids.size();
  if (status_.ranks[node.first_rank].state == State::lost) return;
  // A stop, like a problem, cuts the start short.
  const bool may_be_short = started.problem || is_stopping() || losses_.contains(host);
  if (status_.ranks[node.first_rank].state != State::starting ||
      count + (started.problem ? 1 : 0) > node.rank_count ||
      (count < node.rank_count && !may_be_short)) {
    throw ProtocolError("a start that does not match the plan");
  }
  Rank rank = node.first_rank;
  for (const int pid : started.pids) {
    status_.ranks[rank].state = State::running;
    status_.ranks[rank].pid = pid;
    ++rank;
  }
  ++context_.revision;
  if (const auto& problem = started.problem) {
    status_.ranks[rank].state = State::failed;
    status_.ranks[rank].exit_code = problem->exit_status();
    stop({FailureKind::rank, problem->exit_status(),
          formatted("{} could not start: {}", plan_.describe(std::array{rank}),
                    printable(problem->text(), 1000)),
          rank, node.name},
         context_.spec.timing.failure_grace);
  }
  if (count == node.rank_count) stop_awaiting_start(host);
}

void Run::stop_awaiting_start(HostIndex host) {
  starting_.erase(host);
  if (starting_.empty() && !is_stopping()) status_.state = State::running;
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
  const OnExit rule = plan_.role_of(exited.rank).on_exit;
  if (rule == OnExit::respawn) {
    if (!is_stopping() && exited.signal_sent == 0) pool().on_exit(exited);
    return;
  }
  if (rule == OnExit::service && on_service_exit(exited)) return;
  if (rule != OnExit::service) ranks_left_ = rule == OnExit::end_job ? 0 : ranks_left_ - 1;
  if (const auto wait = blame_.has_failure() ? std::nullopt : torch_.recent_wait())
    blame_.note_wait(wait->status, wait->is_mismatch);
  blame_.add(exited, rank.pid.value_or(0), worlds_.cause_of_exit(exited.rank, code));
  stop_if_certain();
  worlds_.rank_exited(exited.rank);
}

bool Run::on_service_exit(const RankExited& exited) {
  RankStatus& rank = status_.ranks[exited.rank];
  if (is_stopping() && !blame_.has_failure()) {
    rank.state = State::stopped;
    return true;
  }
  if (exited.wait_status != 0 || exited.signal_sent != 0) return false;
  rank.state = State::failed;
  stop({FailureKind::rank, 1,
        formatted(
            "{} exited with status 0, but a service must run until the other roles have finished",
            plan_.describe(std::array{exited.rank})),
        exited.rank, rank.host},
       context_.spec.timing.failure_grace);
  return true;
}

void Run::on_abort(HostIndex host, const RankAborted& aborted) {
  check_rank(host, aborted.rank);
  if (is_stopping() && !blame_.has_failure()) return;
  blame_.add(aborted, status_.ranks[aborted.rank].pid.value_or(0),
             worlds_.cause_of_exit(aborted.rank, 1));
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
  hosts_with_survivors_.insert(host);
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
  if (losses_.contains(host)) return;
  losses_.add(host);
  const Node& node = *nodes_.at(host);
  std::vector<Rank> ranks = node.ranks();
  std::erase_if(ranks, [this](Rank rank) { return !is_needed(rank); });
  if (ranks.empty()) {
    pool().lose(node, reason);
    stop_awaiting_start(host);
    return;
  }
  std::erase_if(ranks, [this](Rank rank) { return has_ended(status_.ranks[rank].state); });
  if (ranks.empty()) {
    context_.say(
        Tone::warning,
        formatted("host {} lost after its ranks had ended, so their last output may be missing: {}",
                  node.name, reason));
    return;
  }
  const std::string text =
      formatted("host {} lost, with {}: {}", node.name, plan_.name_ranks(ranks), reason);
  if (blame_.is_certain()) losses_.warn_later(text);
  stop({FailureKind::host, exit_status::host, text, ranks.front(), node.name},
       context_.spec.timing.failure_grace);
}

void Run::end_host(HostIndex host) {
  busy_.erase(host);
  busy_by_host_[host] = false;
  torch_.remove_host(host);
  hangs_.host_ended(host);
  collect_stacks();
}

void Run::tick(const event::Tick& tick) {
  worlds_.tick(is_stopping());
  collect_stacks();
  if (context_.now >= stop_due_) begin_stop(context_.spec.timing.failure_grace);
  if (is_stopping()) {
    note_slow_stop();
    return;
  }
  if (tick.reader_is_behind || (tick.has_open_input && shows_prompt())) hangs_.note_activity();
  if (pool_) pool_->tick();
  torch_.tick();
  publish_waiting();
  warn_of_long_wait();
  hangs_.check();
}

/// A prompt is an unfinished line that is no progress bar.
bool Run::shows_prompt() const {
  const std::optional<Rank> reader = context_.spec.stdin_rank;
  if (!reader || *reader >= status_.ranks.size() || has_ended(status_.ranks[*reader].state))
    return false;
  const std::string_view line = split(status_.ranks[*reader].tail, '\n').back();
  return !line.empty() && !contains(line, "\r");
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
  auto waiting = worlds_.waiting();
  if (auto torch = torch_.waiting(); torch && (!waiting || torch->waited > waiting->waited)) {
    // The rank that it lacks may itself be waiting in one of trun's calls.
    const auto waits_too = [&](Rank rank) {
      return !std::ranges::binary_search(waiting->missing, rank);
    };
    if (!waiting || std::ranges::none_of(torch->missing, waits_too)) waiting = std::move(torch);
  }
  const auto& before = status_.waiting;
  // A reader works out the time from the record, so a wait that only grows is no change.
  const bool same =
      waiting && before && waiting->description == before->description &&
      waiting->missing == before->missing && waiting->waited + wait_jitter > before->waited &&
      std::ranges::count(waiting->details, '\n') <= std::ranges::count(before->details, '\n');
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
  for (const std::string_view line : split(wait->details, '\n')) {
    if (!line.empty()) text += formatted("\n  {}", line);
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
  const bool checks_gpus = status_.failure && gpu_findings_.may_explain(*status_.failure);
  context_.send({busy_.begin(), busy_.end()}, Stop{grace, checks_gpus});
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
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    if (!has_ended(status_.ranks[rank].state) && is_busy(plan_.node_of(rank).host))
      ranks.push_back(rank);
  }
  return ranks;
}

bool Run::have_all_exited_well() const {
  return std::ranges::all_of(status_.ranks,
                             [](const RankStatus& rank) { return rank.exit_code == 0; });
}

void Run::check_invariants() const {
  TRUN_ASSERT(status_.ranks.size() == plan_.world_size());
  TRUN_ASSERT(busy_.size() == static_cast<std::size_t>(std::ranges::count(busy_by_host_, true)));
  std::size_t needed_and_not_exited = 0;
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    const RankStatus& each = status_.ranks[rank];
    TRUN_ASSERT(each.state != State::running || each.pid);
    TRUN_ASSERT(!each.exit_code || has_ended(each.state));
    if (is_awaited(rank) && !each.exit_code) ++needed_and_not_exited;
  }
  if (is_stopping()) return;
  // An attempt goes on only while it has a rank to wait for, and each such rank has a host.
  TRUN_ASSERT(ranks_left_ > 0 && ranks_left_ == needed_and_not_exited);
  TRUN_ASSERT(!blame_.is_certain());
  for (Rank rank{}; rank < plan_.world_size(); ++rank) {
    const bool must_run = is_needed(rank) && !has_ended(status_.ranks[rank].state);
    TRUN_ASSERT(!must_run || is_busy(plan_.node_of(rank).host));
  }
}

std::optional<Failure> Run::conclude() {
  for (RankStatus& rank : status_.ranks) {
    if (!has_ended(rank.state)) rank.state = rank.pid ? State::lost : State::stopped;
  }
  if (!blame_.has_failure()) return std::nullopt;
  Failure failure = losses_.conclude(blame_.verdict());
  gpu_findings_.explain(failure);
  if (!worlds_.dropped().empty() && failure.kind == FailureKind::rank &&
      split(failure.reason, '\n').size() < verdict_lines_max) {
    failure.reason +=
        "\nbefore that, PyTorch's store hung up on a client: " + printable(worlds_.dropped());
  }
  if (failure.rank && split(failure.reason, '\n').size() < verdict_lines_max) {
    failure.reason += advice_on_missing_files(context_.spec, plan_.node_of(*failure.rank).host,
                                              blame_.culprit_stderr());
  }
  return failure;
}

}  // namespace trun
