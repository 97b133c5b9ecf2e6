// The part of Job that ties its attempts to its checkpoints.
#include "base/text.hpp"
#include "orchestrator/job/checkpoints/file_kinds.hpp"
#include "orchestrator/job/job.hpp"

namespace trun {
namespace {

constexpr int failures_alike_max = 3;

}  // namespace

void Job::begin_restore() {
  phase_ = Restoring{};
  // Any listed host may have a copy, or be needed to keep one.
  for (HostIndex host{}; host < spec_.host_list.hosts.size(); ++host) {
    connections_.dial(host);
    checkpoints_->expect_host(host);
  }
  checkpoints_->prepare(startup_->plan(), history_.attempt);
}

void Job::advance_restore() {
  Checkpoints& checkpoints = checkpoints_.value();
  checkpoints.advance();
  if (checkpoints.is_preparing()) return;
  const std::optional<Error>& error = checkpoints.failure();
  if (!error) {
    start_ranks();
    checkpoints.note_ranks_well(true);
    return;
  }
  const bool is_usage = error->code() == ErrorCode::usage;
  const std::optional<HostIndex> host = checkpoints.host_at_fault();
  if (host && !is_usage && plans_left_ > 1) {
    --plans_left_;
    if (connections_.is_open(*host)) history_.unable.emplace(*host, *error);
    phase_ = Resting{context_.now};
    return;
  }
  const auto name = host ? std::optional(context_.name_of(*host)) : std::nullopt;
  fail_start({.kind = is_usage ? FailureKind::usage : FailureKind::host,
              .exit_code = error->exit_status(),
              .reason = (name ? *name + ": " : "") + error->text(),
              .host = name});
}

void Job::advance_checkpoints() {
  Checkpoints& checkpoints = checkpoints_.value();
  if (is<Running>()) {
    using End = Checkpoints::End;
    if (Actions release = run_->take_release_after_save(); !release.empty()) {
      checkpoints.note_saved(std::move(release));
    }
    checkpoints.note_ranks_well(!run_->is_stopping() && !run_->has_failure());
    if (run_->is_over()) {
      checkpoints.end_attempt(!run_->has_failure()           ? End::succeeded
                              : run_->have_all_exited_well() ? End::stopped_cleanly
                                                             : End::failed);
    }
  }
  checkpoints.advance();
}

bool Job::is_going_in_circles(const Failure& failure) {
  if (!checkpoints_) return false;
  const std::string cause =
      formatted("{} {} {}", failure.exit_code,
                failure.kind == FailureKind::host ? failure.host.value_or("") : "",
                without_digits(last_line(run_->culprit_stderr())));
  const bool is_repeat = cause == last_cause_ && !checkpoints_->has_made_progress();
  last_cause_ = cause;
  failures_alike_ = is_repeat ? failures_alike_ + 1 : 1;
  return failures_alike_ >= failures_alike_max;
}

}  // namespace trun
