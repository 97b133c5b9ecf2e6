#include "orchestrator/job/job.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "transport/text.hpp"
#include "transport/wait_status.hpp"

namespace trun {
namespace {

// A start or a stop that takes longer than this says what it waits for.
constexpr Duration slow_start = 2s;
constexpr Duration slow_stop = 1s;
// An agent that has finished is given this long to exit, so that it is gone when trun is.
constexpr Duration exit_wait = 1s;
// After a second Ctrl-C, hosts that stay silent this long are left to their leases.
constexpr Duration urgent_wait = 2s;
// A longer gap between ticks means that the launcher was not running, and could hear no host.
constexpr Duration tick_gap_max = 1s;

}  // namespace

Job::Job(const JobSpec& spec) : spec_(spec), startup_(spec), hosts_(spec.host_list.hosts.size()) {}

Actions Job::step(Event event, Instant now) {
  now_ = now;
  if (finished()) return {};
  std::visit([this](auto& each) { handle(std::move(each)); }, event);
  if (status_.state == State::starting && !collectives_) advance_startup();
  if (status_.state == State::stopping && links_ == 0) finish();
  return std::exchange(actions_, {});
}

void Job::handle(event::Begin /*begin*/) {
  began_ = last_tick_ = now_;
  for (const HostIndex host : startup_.hosts_asked()) {
    hosts_[host].link = Link::connecting;
    actions_.emplace_back(action::Connect{host});
  }
  links_ = startup_.hosts_asked().size();
  ++revision_;
}

void Job::handle(event::Tick /*tick*/) {
  check_hosts();
  if (collectives_) collectives_->tick(now_, actions_);
  if (status_.state == State::stopping) {
    check_stop();
    return;
  }
  const Duration limit = spec_.timing.timeout;
  if (limit > 0ms && now_ - began_ >= limit) {
    const std::string doing = collectives_ ? plan().describe(ranks_running()) + " had not finished"
                                           : "trun was still " + startup_.describe_wait();
    stop(Failure{FailureKind::timeout, exit_status::timeout,
                 formatted("the job timed out after {} (--timeout); {}", format_duration(limit),
                           doing)},
         spec_.timing.failure_grace);
  } else if (collectives_) {
    collectives_->warn_of_long_wait(now_, actions_);
    publish_waiting();
  } else if (now_ - began_ >= slow_start && !std::exchange(slow_start_noted_, true)) {
    say(Tone::note, "still " + startup_.describe_wait());
  }
}

void Job::handle(event::Connected connected) {
  HostState& host = hosts_[connected.host];
  if (host.link != Link::connecting) return;
  host.link = Link::open;
  host.last_heard = now_;
  actions_.emplace_back(action::Send{{connected.host}, startup_.survey_for(connected.host)});
}

void Job::handle(const event::Disconnected& disconnected) {
  const Link link = hosts_[disconnected.host].link;
  if (link == Link::none) return;
  if (link != Link::finished) lose_host(disconnected.host, disconnected.reason);
  close_link(disconnected.host);
}

void Job::handle(event::Received received) {
  const HostIndex host = received.host;
  if (hosts_[host].link != Link::open) return;
  hosts_[host].last_heard = now_;
  const bool starting = status_.state == State::starting;
  std::visit(Overloaded{
                 [&](Facts& facts) { startup_.receive(host, std::move(facts)); },
                 [&](const ProbeResult& result) { startup_.receive(host, result, now_); },
                 [&](const FilesWanted& wanted) {
                   if (starting) startup_.receive(host, wanted, actions_);
                 },
                 [&](const Staged& staged) {
                   if (starting) startup_.receive(host, staged);
                 },
                 [&](const Started& started) { on_started(host, started); },
                 [&](const RankExited& exited) { on_rank_exited(host, exited); },
                 [&](const Leaving& leaving) { lose_host(host, printable(leaving.reason)); },
                 [&](const Finished& finished) { on_finished(host, finished); },
                 [&](const Heartbeat& beat) { actions_.emplace_back(action::Send{{host}, beat}); },
                 [&](Output& output) {
                   check_rank(host, output.rank);
                   if (output.stream > Stream::err)
                     throw ProtocolError("output on an unknown stream");
                   collectives_->note_output(output.rank, output.bytes);
                   actions_.emplace_back(action::Print{host, std::move(output)});
                 },
                 [&](const InputCredit& credit) {
                   actions_.emplace_back(action::ReadStdin{credit.bytes});
                 },
                 [&](Arrivals& batch) {
                   for (Arrival& arrival : batch.arrivals) {
                     check_rank(host, arrival.ticket.rank);
                     collectives_->arrive(std::move(arrival), now_, actions_);
                   }
                 },
                 [&](const Withdrawal& withdrawal) {
                   check_rank(host, withdrawal.ticket.rank);
                   collectives_->withdraw(withdrawal.ticket, now_, actions_);
                 },
                 [&](RankReport& news) {
                   check_rank(host, news.rank);
                   collectives_->report(std::move(news), now_, actions_);
                 },
             },
             received.message);
}

void Job::handle(event::Signalled signalled) {
  const int signal = signalled.signal;
  if (status_.state == State::stopping) {
    // A closed terminal or pipe is no sign of impatience.
    if (signal == SIGPIPE || signal == SIGHUP) return;
    stop_is_urgent_ = true;
    send_stop(0ms);
    return;
  }
  std::string reason = "stopped by " + signal_name(signal);
  if (signal == SIGINT) reason = "interrupted (SIGINT)";
  if (signal == SIGPIPE) reason = "stopped, because the reader of stdout has closed it";
  stop(Failure{FailureKind::interrupted, exit_status::signal_base + signal, reason},
       signal == SIGPIPE ? spec_.timing.failure_grace : spec_.timing.interrupt_grace);
}

void Job::handle(const event::LauncherFailed& failed) {
  stop(Failure{FailureKind::host, exit_status::host, failed.reason}, spec_.timing.failure_grace);
}

void Job::on_started(HostIndex host, const Started& started) {
  const Node* node = hosts_[host].node;
  const std::size_t count = started.pids.size();
  if (node == nullptr || status_.ranks[node->first_rank].state != State::starting ||
      (started.problem ? count >= node->rank_count : count != node->rank_count)) {
    throw ProtocolError("a start that does not match the plan");
  }
  Rank rank = node->first_rank;
  for (const int pid : started.pids) {
    status_.ranks[rank++] = {.host = node->name, .state = State::running, .pid = pid};
  }
  ++revision_;
  if (const auto& problem = started.problem) {
    status_.ranks[rank].state = State::failed;
    status_.ranks[rank].exit_code = problem->exit_status;
    stop(Failure{FailureKind::rank, problem->exit_status,
                 formatted("{} could not start: {}", plan().describe(std::array{rank}),
                           printable(problem->text, 1000)),
                 rank, node->name},
         spec_.timing.failure_grace);
  }
  if (--hosts_starting_ == 0 && status_.state == State::starting) status_.state = State::running;
}

void Job::on_rank_exited(HostIndex host, const RankExited& exited) {
  check_rank(host, exited.rank);
  RankStatus& rank = status_.ranks[exited.rank];
  if (rank.state != State::running) throw ProtocolError("the exit of a rank that was not running");
  const int code = exit_code_of(exited.wait_status);
  rank.exit_code = code;
  ++revision_;
  if (status_.state == State::stopping) {
    rank.state = State::stopped;
  } else if (code == 0) {
    rank.state = State::succeeded;
    if (--ranks_left_ == 0) stop(std::nullopt, spec_.timing.failure_grace);
  } else {
    rank.state = State::failed;
    const Failure own{FailureKind::rank, code,
                      formatted("{} (pid {}) {}", plan().describe(std::array{exited.rank}),
                                rank.pid.value_or(0), describe_exit(exited.wait_status)),
                      exited.rank, rank.host};
    stop(collectives_->cause_of_exit(exited.rank, code, now_).value_or(own),
         spec_.timing.failure_grace);
  }
  collectives_->rank_exited(exited.rank, now_, actions_);
}

void Job::on_finished(HostIndex host, const Finished& finished) {
  if (status_.state != State::stopping) lose_host(host, "trun's agent ended early");
  hosts_[host].link = Link::finished;
  if (finished.survivors.empty()) return;
  std::vector<std::string> pids;
  pids.reserve(finished.survivors.size());
  for (const int pid : finished.survivors) pids.push_back(std::to_string(pid));
  say(Tone::error,
      formatted("{}: SIGKILL did not end pid {}; it is stuck in the kernel, or belongs "
                "to another user",
                spec_.host_list.hosts[host].name, list_some(pids)));
}

void Job::check_rank(HostIndex host, Rank rank) const {
  const Node* node = hosts_[host].node;
  if (node == nullptr || rank < node->first_rank || rank - node->first_rank >= node->rank_count) {
    throw ProtocolError(formatted("rank {} is not on this host", rank));
  }
}

void Job::advance_startup() {
  startup_.advance(now_, actions_);
  if (!startup_.done()) return;
  if (auto failure = startup_.failure(); failure || spec_.dry_run) {
    stop(std::move(failure), 0ms);
    return;
  }
  collectives_ = std::make_unique<Collectives>(plan(), spec_.timing);
  for (const Node& node : plan().nodes) {
    hosts_[node.host].node = &node;
    status_.ranks.resize(status_.ranks.size() + node.rank_count, {.host = node.name});
  }
  hosts_starting_ = plan().nodes.size();
  ranks_left_ = plan().world_size();
  ++revision_;
  actions_.emplace_back(action::OpenStreams{});
  for (auto& [host, start] : startup_.start_messages()) {
    actions_.emplace_back(action::Send{{host}, std::move(start)});
  }
  for (const HostIndex host : startup_.hosts_asked()) {
    if (hosts_[host].node == nullptr) close_link(host);
  }
}

void Job::check_hosts() {
  const auto gap = now_ - std::exchange(last_tick_, now_);
  for (HostIndex index = 0; index < hosts_.size(); ++index) {
    HostState& host = hosts_[index];
    if (gap > tick_gap_max) host.last_heard = std::min(host.last_heard + gap, now_);
    const auto silence = now_ - host.last_heard;
    if (host.link == Link::finished && silence >= exit_wait) close_link(index);
    if (host.link != Link::open || silence < spec_.timing.host_timeout) continue;
    lose_host(index, formatted("no answer for {} (--host-timeout)",
                               format_duration(spec_.timing.host_timeout)));
    close_link(index);
  }
}

void Job::check_stop() {
  std::vector<std::string> awaited;
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link != Link::open) continue;
    awaited.push_back(spec_.host_list.hosts[host].name);
    if (stop_is_urgent_ && now_ - kill_at_ >= urgent_wait) {
      lose_host(host, "no answer to the order to kill");
      close_link(host);
    }
  }
  if (!status_.failure || awaited.empty() || stop_is_urgent_) return;
  const bool interrupted = status_.failure->kind == FailureKind::interrupted;
  if (now_ - stop_began_ < (interrupted ? slow_stop / 4 : slow_stop)) return;
  if (std::exchange(slow_stop_noted_, true)) return;
  const std::vector<Rank> running = ranks_running();
  const auto left = std::chrono::ceil<std::chrono::seconds>(std::max(kill_at_, now_) - now_);
  say(Tone::warning,
      formatted("{}; waiting{} for {} to stop (Ctrl-C kills at once)",
                split(status_.failure->reason, '\n').front(),
                left > 0s ? " up to " + format_duration(left) : "",
                running.empty() ? "processes on " + list_some(awaited) : plan().describe(running)));
}

void Job::publish_waiting() {
  auto waiting = collectives_->waiting(now_);
  const auto& before = status_.waiting;
  // A reader works out the time from the record, so a wait that only grows is no change.
  const bool same = waiting && before && waiting->description == before->description &&
                    waiting->missing == before->missing && waiting->waited > before->waited;
  if (!same && (waiting || before)) ++revision_;
  status_.waiting = std::move(waiting);
}

void Job::lose_host(HostIndex host, const std::string& reason) {
  if (std::exchange(hosts_[host].given_up, true)) return;
  const Node* node = hosts_[host].node;
  if (node == nullptr) {
    if (status_.state == State::starting) startup_.host_failed(host, reason);
    return;
  }
  std::vector<Rank> ranks;
  for (Rank rank = node->first_rank; rank < node->first_rank + node->rank_count; ++rank) {
    if (!has_ended(status_.ranks[rank].state)) ranks.push_back(rank);
  }
  const std::string text =
      ranks.empty() ? formatted("host {} lost after its ranks had ended: {}", node->name, reason)
                    : formatted("host {} lost, with {} {}: {}", node->name,
                                ranks.size() == 1 ? "rank" : "ranks", format_ranges(ranks), reason);
  if (status_.state == State::stopping || ranks.empty()) {
    say(Tone::warning, text);
    return;
  }
  stop(Failure{FailureKind::host, exit_status::host, text, ranks.front(), node->name},
       spec_.timing.failure_grace);
}

void Job::close_link(HostIndex host) {
  if (std::exchange(hosts_[host].link, Link::none) == Link::none) return;
  --links_;
  actions_.emplace_back(action::Disconnect{host});
}

void Job::stop(std::optional<Failure> failure, Duration grace) {
  if (status_.state == State::stopping) return;
  status_.state = State::stopping;
  status_.failure = std::move(failure);
  status_.waiting.reset();
  stop_began_ = now_;
  ++revision_;
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link == Link::connecting) close_link(host);
  }
  send_stop(grace);
}

void Job::send_stop(Duration grace) {
  kill_at_ = std::min(kill_at_, now_ + grace);
  action::Send send{{}, Stop{grace}};
  for (HostIndex host = 0; host < hosts_.size(); ++host) {
    if (hosts_[host].link == Link::open) send.hosts.push_back(host);
  }
  actions_.emplace_back(std::move(send));
}

void Job::finish() {
  const std::optional<Failure>& failure = status_.failure;
  status_.exit_code = failure ? failure->exit_code : 0;
  status_.state = State::succeeded;
  if (failure)
    status_.state = failure->kind == FailureKind::interrupted ? State::stopped : State::failed;
  for (RankStatus& rank : status_.ranks) {
    if (!has_ended(rank.state)) rank.state = rank.pid ? State::lost : State::stopped;
  }
  ++revision_;
}

void Job::say(Tone tone, std::string text) {
  actions_.emplace_back(action::Say{tone, std::move(text)});
}

std::vector<Rank> Job::ranks_running() const {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < status_.ranks.size(); ++rank) {
    if (!has_ended(status_.ranks[rank].state) &&
        hosts_[plan().node_of(rank).host].link == Link::open) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

}  // namespace trun
