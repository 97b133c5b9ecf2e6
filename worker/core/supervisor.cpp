#include "worker/core/supervisor.hpp"

#include <ctime>
#include <utility>

namespace trun::worker {
namespace {

// Shorter waits are the everyday straggling of a training step.
constexpr Duration report_after = 100ms;

}  // namespace

Supervisor::Supervisor(const std::optional<RankIdentity>& identity,
                       std::function<bool()> interrupted)
    : interrupted_(std::move(interrupted)) {
  if (!identity) return;
  world_size_ = identity->world_size;
  client_.emplace(*identity);
}

std::vector<std::string> Supervisor::call(Signature signature, std::string payload) {
  if (!client_) return {std::move(payload)};
  signature.world_size = world_size_;
  Answer answer = client_->call({std::move(signature), timeout_, std::move(payload), position_},
                                [this] { check_interrupt(); });
  if (answer.verdict.status != CallStatus::ok) throw Fault::of(std::move(answer.verdict));
  return std::move(answer.payloads);
}

void Supervisor::finish() {
  completed_ = position_.entered;
  // The coarse clock, because a small allreduce takes only a few readings of the exact one.
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const std::int64_t slot = now.tv_sec * 5 + now.tv_nsec / 200'000'000;
  if (std::exchange(progress_slot_, slot) != slot && client_) {
    client_->send(Report{.kind = Report::Kind::progress});
  }
}

void Supervisor::still_waiting(Duration waited, std::optional<Rank> peer) {
  check_interrupt();
  if (!client_ || waited < report_after) return;
  if (!std::exchange(wait_reported_, true)) report_wait({.waited = waited}, peer);
  while (auto alarm = client_->take_alarm(0ms)) {
    if (alarm->serial == serial_) throw Fault::of(std::move(alarm->verdict));
  }
}

void Supervisor::resumed() {
  if (!std::exchange(wait_reported_, false)) return;
  client_->send(Report{.kind = Report::Kind::resumed, .position = position_});
}

Fault Supervisor::explain(const Fault& fault, std::optional<Rank> peer) {
  if (!client_) return fault;
  report_wait({.kind = Report::Kind::cut_off, .verdict = fault.verdict()}, peer);
  while (true) {
    auto alarm = client_->take_alarm(report_after);
    if (alarm && alarm->serial == serial_) return Fault::of(std::move(alarm->verdict));
    check_interrupt();
  }
}

void Supervisor::tell(const Fault& fault) {
  if (!client_) return;
  client_->send(
      Report{.kind = Report::Kind::failed, .position = position_, .verdict = fault.verdict()});
}

void Supervisor::close(const Fault* cause) {
  if (!client_) return;
  client_->send(Report{.kind = Report::Kind::closed,
                       .position = {position_.group, completed_},
                       .verdict = cause != nullptr ? cause->verdict() : Verdict{}});
  client_->hang_up();
  client_.reset();
  wait_reported_ = false;
}

void Supervisor::report_wait(Report report, std::optional<Rank> peer) {
  report.position = position_;
  report.serial = ++serial_;
  report.description = request_ != nullptr ? describe(*request_) : std::string(description_);
  report.timeout = timeout_;
  report.peer = peer;
  report.only_peer = request_ != nullptr && request_->operation.is_message();
  if (report.only_peer && !peer) {
    report.peer = request_->operation.receives() ? request_->from : request_->to;
  }
  client_->send(report);
}

void Supervisor::check_interrupt() const {
  if (interrupted_ && interrupted_()) throw Fault{TRUN_ERROR_INTERRUPTED, "interrupted"};
}

}  // namespace trun::worker
