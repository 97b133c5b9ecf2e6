#include "orchestrator/record/trace.hpp"

#include "base/text.hpp"
#include "base/wait_status.hpp"

namespace trun {
namespace {

using Words = std::string;

Words words_for_report(const FromAgent& message) {
  const auto words = Overloaded{
      [](const Facts& facts) {
        return formatted("has {} and {}, and reports {}", count_of(facts.cores, "core"),
                         count_of(facts.gpus.size(), "GPU"),
                         count_of(facts.problems.size(), "problem"));
      },
      [](const ProbeResult& result) {
        return result.failure.empty()
                   ? "reaches " + result.target.address
                   : formatted("cannot reach {}: {}", result.target.address, result.failure);
      },
      [](const NeedsSource& need) { return "asks for a source of " + need.shipment; },
      [](const Staged& staged) -> Words {
        return staged.problem ? "could not take the files" : "has the files";
      },
      [](const Started& started) {
        return formatted("has started {}{}", count_of(started.pids.size(), "rank"),
                         started.problem ? ", and cannot start the next" : "");
      },
      [](const RankExited& exited) {
        return formatted("rank {} {}{}", exited.rank, describe_exit(exited.wait_status),
                         exited.signal_sent != 0 ? " after trun's signal" : "");
      },
      [](const RankAborted& aborted) { return formatted("rank {} has aborted", aborted.rank); },
      [](const Respawned& again) {
        return formatted("rank {} has the new pid {}", again.rank, again.pid);
      },
      [](const Withdrawal& withdrawal) {
        return formatted("rank {} has left a collective", withdrawal.ticket.rank);
      },
      [](const FilesCaptured& captured) -> Words {
        if (captured.problem) return "could not copy a save";
        return captured.has_changed ? "found a save changed" : "has copied its part of a save";
      },
      [](const ClaimsHeld& answer) -> Words {
        return answer.is_granted ? "holds the claims" : "another job was quicker";
      },
      [](const Leaving& leaving) { return "is leaving: " + leaving.reason; },
      [](const Pause&) -> Words { return "has paused"; },
      [](const Finished&) -> Words { return "has no process of the attempt left"; },
      [](const auto&) { return Words(); },
  };
  return std::visit(words, message);
}

Words words_for_order(const ToAgent& message) {
  const auto words = Overloaded{
      [](const Survey&) -> Words { return "ask what it has"; },
      [](const Probe& probe) { return "test " + count_of(probe.targets.size(), "route"); },
      [](const HoldClaims& order) {
        return order.claims.empty() ? "release all claims"
                                    : "hold " + count_of(order.claims.size(), "claim");
      },
      [](const Announce& order) -> Words {
        return order.waiter ? "wait in the queue" : "leave the queue";
      },
      [](const Stage&) -> Words { return "offer the job's files"; },
      [](const UseSource& source) {
        return "take files from " + (source.port == 0 ? "the launcher" : source.address);
      },
      [](const Start& start) {
        return formatted("start {} from rank {} on", count_of(start.ranks.size(), "rank"),
                         start.first_rank);
      },
      [](const Stop& stop) { return "stop the ranks within " + format_duration(stop.grace); },
      [](const SendSignal& send) { return "send the ranks " + signal_name(send.signal); },
      [](const Pause& pause) -> Words { return pause.paused ? "pause" : "resume"; },
      [](const Respawn& respawn) { return formatted("start rank {} again", respawn.rank); },
      [](const KillRank& kill) { return formatted("kill rank {}", kill.rank); },
      [](const RankAlarm& alarm) {
        return "fail the wait of " + count_of(alarm.waits.size(), "rank");
      },
      [](const AskStacks&) -> Words { return "read the ranks' stacks"; },
      [](const AnnounceGeneration& order) {
        return formatted("prepare generation {}", order.generation.number);
      },
      [](const CommitGeneration& order) {
        return formatted("commit generation {}", order.kept.back());
      },
      [](const RestoreFolder&) -> Words { return "restore the checkpoint folder"; },
      [](const Dismiss&) -> Words { return "exit when idle"; },
      [](const auto&) { return Words(); },
  };
  return std::visit(words, message);
}

}  // namespace

std::string Trace::describe(const Event& event) const {
  const auto words = Overloaded{
      [&](const event::Begin&) {
        return formatted("trun " TRUN_VERSION " begins job {}, with {} listed", spec_.id,
                         count_of(spec_.host_list.hosts.size(), "host"));
      },
      [&](const event::Connected& each) { return names_of({each.host}) + ": connected"; },
      [&](const event::Disconnected& each) {
        return formatted("{}: not connected: {}", names_of({each.host}),
                         each.reason.empty() ? "its agent has exited" : first_line(each.reason));
      },
      [&](const event::Received& each) {
        const Words report = words_for_report(each.message);
        return report.empty() ? report : formatted("{}: {}", names_of({each.host}), report);
      },
      [](const event::Signalled& each) { return "trun gets " + signal_name(each.signal); },
      [](const event::Slept& each) {
        return "this machine has slept for " + format_duration(each.length);
      },
      [](const event::StopAsked&) -> Words { return "trun stop asks for the end"; },
      [](const event::LauncherFailed& each) { return "trun cannot go on: " + each.reason; },
      [](const auto&) { return Words(); },
  };
  return std::visit(words, event);
}

std::string Trace::describe(const Action& action) const {
  const auto words = Overloaded{
      [&](const action::Connect& each) {
        return formatted("to {}: connect", names_of({each.host}));
      },
      [&](const action::Send& send) {
        const Words order = send.hosts.empty() ? "" : words_for_order(send.message);
        return order.empty() ? order : formatted("to {}: {}", names_of(send.hosts), order);
      },
      [](const action::OpenStreams&) -> Words { return "the plan is final"; },
      [](const action::RecordAttempt& ended) {
        return formatted("attempt {} has failed", ended.status.attempt);
      },
      [](const action::Suspend&) -> Words { return "trun suspends itself"; },
      [](const auto&) { return Words(); },
  };
  return std::visit(words, action);
}

std::string Trace::describe_end(const JobStatus& status) {
  return formatted("the job ends with status {}", status.exit_code.value_or(exit_status::host));
}

std::string Trace::names_of(const std::vector<HostIndex>& hosts) const {
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const HostIndex host : hosts) names.push_back(spec_.host_list.hosts[host].name);
  return list_some(names);
}

std::string Trace::add(const std::string& step, Instant now) {
  const std::chrono::duration<double> time = now - began_;
  std::string line = formatted("{:.3f}s {}", time.count(), printable(step, 400));
  has_news_ = true;
  if (tail_.empty() && head_.size() + line.size() < part_bytes_max) {
    head_ += line + "\n";
    return line;
  }
  tail_bytes_ += tail_.emplace_back(line + "\n").size();
  while (tail_bytes_ > part_bytes_max) {
    tail_bytes_ -= tail_.front().size();
    tail_.pop_front();
    ++lines_dropped_;
  }
  return line;
}

std::string Trace::take_text() {
  has_news_ = false;
  std::string text = head_;
  if (lines_dropped_ > 0) text += formatted("... {} left out\n", count_of(lines_dropped_, "line"));
  for (const std::string& line : tail_) text += line;
  return text;
}

}  // namespace trun
