#include "worker/core/supervisor.hpp"

#include <algorithm>
#include <ctime>
#include <utility>

#include "worker/core/status.hpp"

namespace trun::worker {
namespace {

// Shorter waits are the everyday straggling of a training step.
constexpr Duration report_after = 100ms;
// A wait is reported again and again, so that the launcher can tell it from a frozen rank's.
constexpr Duration repeat_interval_min = 200ms;
constexpr Duration repeat_interval_max = 5s;

}  // namespace

Supervisor::Supervisor(const std::optional<RankIdentity>& identity,
                       std::function<bool()> interrupted)
    : interrupted_(std::move(interrupted)) {
  if (!identity) return;
  world_size_ = identity->world_size;
  client_.emplace(*identity);
}

Answer Supervisor::call(Signature signature, std::string payload) {
  if (!client_) return {.result = {}, .payloads = {std::move(payload)}};
  signature.world_size = world_size_;
  return client_->call({std::move(signature), timeout_, std::move(payload), position_},
                       [this] { check_interrupt(); });
}

std::vector<std::string> payloads_of(Answer answer) {
  if (answer.result.status != CallStatus::ok) throw error_from(std::move(answer.result));
  return std::move(answer.payloads);
}

void Supervisor::finish() {
  completed_ = position_.entered;
  report_progress();
}

void Supervisor::report_progress() {
  // This reads the coarse clock, because a whole small allreduce takes no longer than a few
  // readings of the exact one.
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const std::int64_t slot = now.tv_sec * 5 + now.tv_nsec / 200'000'000;
  if (slot == progress_slot_) return;
  progress_slot_ = slot;
  if (client_) client_->send(Report{.kind = Report::Kind::progress});
}

void Supervisor::begin_own_call(const BufferCall* request) {
  request_ = request;
  operation_ = OperationKind::synchronize;
  description_ = "synchronize";
  has_gpu_arrived_.reset();
}

void Supervisor::set_queued_call(const BufferCall* request, std::uint64_t entered) {
  begin_own_call(request);
  const bool is_collective = request != nullptr && !request->operation.is_message();
  position_.entered = entered;
  completed_ = is_collective ? entered - 1 : entered;
}

void Supervisor::report_queue_empty() {
  if (!client_) return;
  client_->send(Report{.kind = Report::Kind::resumed, .position = position_, .has_finished = true});
}

void Supervisor::still_waiting(Duration waited, std::optional<Rank> peer) {
  check_interrupt();
  if (!client_ || waited < report_after) return;
  if (!wait_reported_) ++serial_;
  if (!wait_reported_ || waited >= next_report_) {
    const Duration interval = std::clamp(waited / 8, repeat_interval_min, repeat_interval_max);
    next_report_ = waited + interval;
    report_wait({.waited = waited, .repeats_after = interval}, peer);
  }
  wait_reported_ = true;
  while (auto alarm = client_->take_alarm(0ms)) {
    if (alarm->serial == serial_) throw error_from(std::move(alarm->result));
  }
}

void Supervisor::resumed() {
  if (!wait_reported_) return;
  wait_reported_ = false;
  client_->send(Report{.kind = Report::Kind::resumed, .position = position_});
}

Error Supervisor::explain(const Error& error, std::optional<Rank> peer) {
  if (!client_) return error;
  try {
    ++serial_;
    report_wait({.kind = Report::Kind::cut_off, .result = call_result_of(error)}, peer);
    while (true) {
      auto alarm = client_->take_alarm(report_after);
      if (alarm && alarm->serial == serial_) return error_from(std::move(alarm->result));
      check_interrupt();
    }
  } catch (const std::exception& thrown) {
    return as_error(thrown);
  }
}

void Supervisor::report_failure(const Error& error) {
  if (!client_) return;
  client_->send(
      Report{.kind = Report::Kind::failed, .position = position_, .result = call_result_of(error)});
}

void Supervisor::close(const Error* cause) {
  if (!client_) return;
  client_->send(Report{.kind = Report::Kind::closed,
                       .position = {position_.group, completed_},
                       .result = cause != nullptr ? call_result_of(*cause) : CallResult{}});
  client_->hang_up();
  client_.reset();
  wait_reported_ = false;
}

void Supervisor::report_wait(Report report, std::optional<Rank> peer) {
  report.position = position_;
  report.serial = serial_;
  report.have_all_entered = have_all_entered_;
  report.has_gpu_arrived = has_gpu_arrived_;
  report.description = request_ != nullptr ? describe(*request_) : std::string(description_);
  report.operation = request_ != nullptr ? request_->operation.kind : operation_;
  report.on_gpu = !peer;
  report.timeout = timeout_;
  report.peer = peer;
  report.only_peer = request_ != nullptr && request_->operation.is_message();
  if (report.only_peer && !peer) {
    report.peer = request_->operation.receives() ? request_->from : request_->to;
  }
  client_->send(report);
}

void Supervisor::check_interrupt() const {
  if (interrupted_ && interrupted_()) throw Error(ErrorCode::interrupted, "interrupted");
}

}  // namespace trun::worker
