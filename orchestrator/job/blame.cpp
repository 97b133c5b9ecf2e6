#include "orchestrator/job/blame.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.hpp"
#include "base/wait_status.hpp"

namespace trun {
namespace {

int signal_of(const RankExited& exited) {
  return WIFSIGNALED(exited.wait_status) ? WTERMSIG(exited.wait_status) : 0;
}

/// Tells whether trun's signal ended the rank, even through a handler that exits with some status.
bool was_stopped(const RankExited& exited) {
  const int signal = signal_of(exited);
  return exited.signal_sent != 0 &&
         (signal == 0 || signal == SIGTERM || signal == exited.signal_sent);
}

SecondaryFailure secondary_failure_of(const RankExited& exited, const StderrTail& tail) {
  const int signal = signal_of(exited);
  if (signal == SIGPIPE) return SecondaryFailure::connection;
  return signal == 0 || signal == SIGABRT ? tail.secondary() : SecondaryFailure::none;
}

std::string describe_end(const RankExited& exited) {
  std::string text = describe_exit(exited.wait_status);
  if (exited.wait_status == 0) text += " without calling MPI_Finalize";
  if (signal_of(exited) != 0)
    text += was_stopped(exited) ? ", which trun sent" : ", which trun did not send";
  if (exit_code_of(exited.wait_status) == exit_status::signal_base + SIGKILL) {
    if (signal_of(exited) == 0) text += ", as a shell does when SIGKILL ends its command";
    text += "; its peak memory was " + format_bytes(exited.peak_bytes);
  }
  if (exited.out_of_memory)
    text += "\nthe kernel's OOM killer struck there at that moment: memory ran out";
  return text;
}

}  // namespace

void Blame::add(const RankExited& exited, int pid, std::optional<Collectives::Cause> told) {
  const Rank rank = exited.rank;
  const bool deserted = exited.wait_status == 0 && exited.signal_sent == 0 && exited.left_mpi_open;
  const int code = deserted ? 1 : exit_code_of(exited.wait_status);
  if (code == 0) {
    (exited.signal_sent == 0 ? succeeded_ : stopped_).push_back(rank);
    return;
  }
  const StderrTail tail(exited.stderr_tail);
  const std::string who = formatted("{} (pid {})", plan_.describe(std::array{rank}), pid);
  Suspect suspect{
      {FailureKind::rank, code, who + " " + describe_end(exited), rank, plan_.node_of(rank).name},
      secondary_failure_of(exited, tail),
      exited};
  if (was_stopped(exited)) {
    const bool followed = (told && !tail.has_own_exception()) ||
                          (tail.has_traceback() && tail.secondary() != SecondaryFailure::none);
    (followed ? followed_ : stopped_).push_back(rank);
    if (followed || !tail.has_traceback() || raised_then_stopped_) return;
    suspect.failure.reason = who + " raised an exception, but had not exited when trun stopped it";
    raised_then_stopped_ = std::move(suspect);
    return;
  }
  // The rank may have been failing already when it heard of the exit of one of its own followers.
  const bool raised_first =
      told && std::ranges::count(followed_, told->failure.rank) > 0 && tail.has_own_exception();
  if (told && !raised_first && (signal_of(exited) == 0 || signal_of(exited) == SIGABRT)) {
    suspect = {told->failure,
               told->is_secondary ? SecondaryFailure::peer_gone : SecondaryFailure::none};
  }
  (suspect.secondary == SecondaryFailure::none && suspect.exited ? failed_ : followed_)
      .push_back(rank);
  one_gave_up_waiting_ = one_gave_up_waiting_ || suspect.secondary == SecondaryFailure::peer_silent;
  consider(std::move(suspect));
}

void Blame::add(const RankAborted& aborted, int pid, std::optional<Collectives::Cause> told) {
  if (!aborted.reason.empty()) {
    add({FailureKind::host, exit_status::host,
         formatted("{} {}", plan_.describe(std::array{aborted.rank}),
                   printable(aborted.reason, 500)),
         aborted.rank, plan_.node_of(aborted.rank).name});
    return;
  }
  if (told) {
    consider(
        {told->failure, told->is_secondary ? SecondaryFailure::peer_gone : SecondaryFailure::none});
    return;
  }
  const Rank rank = aborted.rank;
  const int code = (aborted.code & 0xff) != 0 ? aborted.code & 0xff : 1;
  // MPICH aborts by itself on any error, such as a dead peer, with a code far past an exit status.
  // Open MPI says so in words.
  const bool lost_a_peer = aborted.code > 0xffff || StderrTail(aborted.stderr_tail).secondary() ==
                                                        SecondaryFailure::peer_gone;
  consider({{FailureKind::rank, code,
             formatted("{} (pid {}) called MPI_Abort with code {}",
                       plan_.describe(std::array{rank}), pid, aborted.code),
             rank, plan_.node_of(rank).name},
            lost_a_peer ? SecondaryFailure::connection : SecondaryFailure::none,
            RankExited{.stderr_tail = aborted.stderr_tail}});
}

void Blame::add(Failure failure) { consider({std::move(failure)}); }

void Blame::consider(Suspect suspect) {
  // A library's errors about a dead peer and a silent one count alike.
  const auto distance = [](SecondaryFailure secondary) {
    return std::min(secondary, SecondaryFailure::peer_gone);
  };
  if (!first_ || distance(suspect.secondary) < distance(first_->secondary))
    first_ = std::move(suspect);
}

bool Blame::is_certain() const {
  if (!first_) return false;
  const bool names_a_leaver =
      !first_->exited && std::ranges::count(succeeded_, first_->failure.rank) > 0;
  return first_->secondary == SecondaryFailure::none || names_a_leaver;
}

std::optional<Blame::Suspect> Blame::find_origin(const Suspect& first) const {
  if (is_certain()) return std::nullopt;
  Suspect origin = raised_then_stopped_.value_or(first);
  origin.failure.exit_code = first.failure.exit_code;
  if (raised_then_stopped_) return origin;
  if (!first.exited || first.secondary == SecondaryFailure::connection) return std::nullopt;

  if (one_gave_up_waiting_ && torch_wait_) {
    blame_absent_rank(origin);
    return origin;
  }
  const bool hung = one_gave_up_waiting_ && stopped_.size() == 1;
  if (!hung && succeeded_.empty()) return std::nullopt;
  const Rank rank = hung ? stopped_.front() : succeeded_.front();
  origin.failure.reason = formatted("{} {}\n{}:", plan_.describe(std::array{rank}),
                                    hung ? "kept the other ranks waiting until they gave up"
                                         : "exited with status 0 while other ranks still needed it",
                                    first.failure.reason);
  origin.failure.rank = rank;
  origin.failure.host = plan_.node_of(rank).name;
  return origin;
}

void Blame::blame_absent_rank(Suspect& origin) const {
  const auto& [wait, is_mismatch] = torch_wait_.value();
  origin.failure.reason =
      formatted("{} {}\n{} was waiting for {}{}{}\n{}:", plan_.describe(wait.missing),
                is_mismatch ? "called another collective than the other ranks"
                            : "kept the other ranks waiting until they gave up",
                wait.description, wait.missing.size() == 1 ? "it" : "them",
                wait.details.empty() ? "" : "\n", wait.details, origin.failure.reason);
  origin.failure.rank = wait.missing.front();
  origin.failure.host = plan_.node_of(wait.missing.front()).name;
}

std::string Blame::describe_others(std::optional<Rank> culprit) const {
  std::vector<std::string> clauses;
  const auto add_clause = [&](std::vector<Rank> ranks, std::string_view fate) {
    std::erase(ranks, culprit);
    std::ranges::sort(ranks);
    if (ranks.empty()) return;
    clauses.push_back(formatted("{} {}", printable(plan_.name_ranks(ranks), 66), fate));
  };
  add_clause(failed_, "also failed");
  add_clause(followed_, "only followed");
  add_clause(stopped_, "stopped at trun's signal");
  return join(clauses, "; ");
}

std::string Blame::culprit_stderr() const {
  const Suspect culprit = find_origin(first_.value()).value_or(*first_);
  return culprit.exited ? culprit.exited->stderr_tail : "";
}

Failure Blame::verdict() const {
  Suspect culprit = find_origin(first_.value()).value_or(*first_);
  Failure& failure = culprit.failure;
  if (failure.kind == FailureKind::interrupted) return failure;

  std::vector<std::string> lines;
  for (const std::string_view line : split(failure.reason, '\n')) lines.emplace_back(line);
  lines.resize(std::min(lines.size(), verdict_lines_max - 1));
  if (culprit.exited) {
    for (const std::string& line :
         StderrTail(culprit.exited->stderr_tail).excerpt(verdict_lines_max - 1 - lines.size())) {
      lines.push_back("  " + line);
    }
  }
  if (std::string others = describe_others(failure.rank); !others.empty())
    lines.push_back(std::move(others));
  failure.reason = join(lines, "\n");
  return failure;
}

}  // namespace trun
