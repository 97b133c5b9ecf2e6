#include "transport/io/loop_listener.hpp"

#include <cerrno>

#include "transport/io/tcp.hpp"

namespace trun {

LoopListener::LoopListener(EventLoop& loop, Descriptor socket, OnCaller on_caller,
                           std::size_t callers_expected)
    : socket_(std::move(socket)),
      on_caller_(std::move(on_caller)),
      policy_(callers_expected),
      watcher_(loop, socket_.get()),
      pause_timer_(loop),
      deadline_timer_(loop) {
  watch();
}

CallerId LoopListener::add_pending(std::function<void(CallerId)> drop) {
  const CallerId caller = policy_.add_pending(Clock::now());
  drops_.emplace(caller, std::move(drop));
  return caller;
}

void LoopListener::remove_pending(CallerId caller) {
  policy_.remove_pending(caller);
  drops_.erase(caller);
}

void LoopListener::watch() {
  watcher_.when_readable([this] { accept(); });
}

void LoopListener::accept() {
  for (int count = 0; count < AdmissionPolicy::accepts_per_turn; ++count) {
    Descriptor caller = accept_from(socket_.get());
    const int error = caller ? 0 : errno;
    const Instant now = Clock::now();
    policy_.record_accept(error, now);
    if (!caller && policy_.is_paused(now)) {
      pause_timer_.start(AdmissionPolicy::accept_pause, [this] { accept(); });
      return;
    }
    if (!caller) break;
    on_caller_(std::move(caller));
    drop_overdue();
  }
  watch();
}

void LoopListener::drop_overdue() {
  const Instant now = Clock::now();
  for (const CallerId caller : policy_.take_dropped(now)) drops_.extract(caller).mapped()(caller);
  const std::optional<Instant> deadline = policy_.next_deadline();
  if (!deadline) return;
  deadline_timer_.start(std::chrono::ceil<Duration>(*deadline - now), [this] { drop_overdue(); });
}

}  // namespace trun
