#include "worker/nccl/queued_calls.hpp"

#include <algorithm>

#include "base/quiet_thread.hpp"
#include "worker/core/status.hpp"

namespace trun::worker {
namespace {

constexpr Duration watch_interval = 20ms;
// A queue that is empty for a shorter time is the everyday pause between two steps.
constexpr Duration empty_report_after = 100ms;

}  // namespace

QueuedCalls::QueuedCalls(const DeviceSettings& settings, const CudaContext& context,
                         Communicators& communicators)
    : settings_(settings),
      context_(context),
      communicators_(communicators),
      supervisor_(settings.identity, {}) {
  supervisor_.set_group(settings.queue_group);
  watcher_ = start_quiet_thread([this] { watch(); });
}

QueuedCalls::Call& QueuedCalls::add(Summary summary) {
  if (spare_.empty()) spare_.emplace_back();
  unfinished_.splice(unfinished_.end(), spare_, spare_.begin());
  if (summary.request && !summary.request->operation.is_message()) ++collectives_;
  summary.serial = ++last_serial_;
  summary.collectives = collectives_;
  Call& call = unfinished_.back();
  call.summary = summary;
  call.is_on_stream = false;
  return call;
}

void QueuedCalls::enqueue(const BufferCall& request, std::optional<Duration> timeout,
                          const Communicators::Look& look) {
  auto* const stream = static_cast<CUstream>(request.stream);
  // The call is listed first, because NCCL may wait here to connect to a peer.
  std::unique_lock lock(mutex_);
  Call& call = add({.request = request, .stream = stream, .timeout = timeout});
  call.arrival.record(stream);
  lock.unlock();
  communicators_.enqueue(request, look);
  call.end.record(stream);
  lock.lock();
  call.is_on_stream = true;
}

void QueuedCalls::follow_stream(CUstream stream, std::optional<Duration> timeout) {
  const std::scoped_lock lock(mutex_);
  Call& call = add({.request = {}, .stream = stream, .timeout = timeout});
  call.end.record(stream);
  call.is_on_stream = true;
}

void QueuedCalls::restart_timeouts(Duration timeout) {
  const std::scoped_lock lock(mutex_);
  for (Call& call : unfinished_) {
    call.summary.serial = ++last_serial_;
    call.summary.timeout = timeout;
  }
}

bool QueuedCalls::are_done() {
  const std::scoped_lock lock(mutex_);
  drop_finished();
  return unfinished_.empty();
}

void QueuedCalls::drop_finished() {
  std::vector<CUstream> busy;
  for (auto next = unfinished_.begin(); next != unfinished_.end();) {
    const auto call = next++;
    if (std::ranges::find(busy, call->summary.stream) != busy.end()) continue;
    if (call->is_on_stream && call->end.has_fired()) {
      // An abort ends the kernels too, but then their work has not been done.
      communicators_.throw_if_ended();
      spare_.splice(spare_.begin(), unfinished_, call);
    } else {
      busy.push_back(call->summary.stream);
    }
  }
}

void QueuedCalls::follow_oldest() {
  drop_finished();
  const bool is_empty = unfinished_.empty();
  const std::uint64_t serial = is_empty ? last_serial_ : unfinished_.front().summary.serial;
  if (serial != oldest_.serial || is_empty == (state_ == State::waiting)) {
    oldest_ =
        is_empty ? Summary{serial, collectives_, {}, nullptr, {}} : unfinished_.front().summary;
    oldest_since_ = Clock::now();
    state_ = is_empty ? State::empty : State::waiting;
    supervisor_.resumed();
    supervisor_.report_progress();
    supervisor_.set_queued_call(oldest_.request ? &*oldest_.request : nullptr, oldest_.collectives);
    supervisor_.set_timeout(oldest_.timeout);
  }
  if (oldest_.request) supervisor_.note_gpu_arrived(unfinished_.front().arrival.has_fired());
}

void QueuedCalls::report() {
  const Duration waited = elapsed(oldest_since_, Clock::now());
  if (state_ == State::waiting) {
    if (asks_nccl_) communicators_.check_for_errors();
    supervisor_.still_waiting(waited, std::nullopt);
  } else if (state_ == State::empty && waited >= empty_report_after) {
    supervisor_.report_queue_empty();
    state_ = State::reported_empty;
  }
}

void QueuedCalls::watch() try {
  const CudaContext::Scope scope(context_);
  // Otherwise a query from this thread would spoil a graph that another thread is capturing.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  context_.driver().exchange_capture_mode(&mode);
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(mutex_);
    is_last = stopping_.wait_for(lock, watch_interval, [this] { return is_stopping_; });
    follow_oldest();
    lock.unlock();
    if (!is_last) report();
  }
} catch (const std::exception& thrown) {
  Error error = as_error(thrown);
  if (error.code() == ErrorCode::device) {
    const Rank own = settings_.identity.value_or(RankIdentity{}).rank;
    error = supervisor_.explain(
        Error(ErrorCode::backend, settings_.who + ": " + error.text(), {}, {own}), std::nullopt);
  }
  supervisor_.close(&error);
  communicators_.abort(error);
}

void QueuedCalls::stop(const Error* cause) noexcept {
  if (!watcher_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  stopping_.notify_one();
  watcher_.join();
  supervisor_.close(cause);
}

}  // namespace trun::worker
