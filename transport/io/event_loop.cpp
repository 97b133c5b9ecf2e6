#include "transport/io/event_loop.hpp"

#include <sys/signalfd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <map>
#include <optional>
#include <utility>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "transport/io/child_processes.hpp"

namespace trun {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;

struct EventLoop::State {
  void read_signals() {
    signal_watcher->when_readable([this] {
      signalfd_siginfo received{};
      while (::read(signal_source.get(), &received, sizeof received) > 0) {
        signal_handlers.at(static_cast<int>(received.ssi_signo))();
      }
      read_signals();
    });
  }

  /// The destructor of a retired object may retire another.
  void destroy_retired() {
    std::vector<std::shared_ptr<void>> objects;
    objects.swap(retired);
  }

  std::map<int, Callback> signal_handlers;
  std::shared_ptr<asio::io_context> context = std::make_shared<asio::io_context>(1);
  ChildWatcher children{*context};
  sigset_t signals{};
  Descriptor signal_source;
  std::optional<Watcher> signal_watcher;
  std::vector<std::shared_ptr<void>> retired;
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) { std::signal(SIGPIPE, SIG_IGN); }

// Retired objects go first, because their destructors may still call the loop.
EventLoop::~EventLoop() { state_->destroy_retired(); }

void EventLoop::run() {
  state_->context->restart();
  state_->context->run();
}

void EventLoop::stop() { state_->context->stop(); }

void EventLoop::post(Callback callback) { asio::post(*state_->context, std::move(callback)); }

std::function<void(Callback)> EventLoop::poster() const {
  return
      [context = state_->context](Callback callback) { asio::post(*context, std::move(callback)); };
}

void EventLoop::retire(std::shared_ptr<void> object) {
  state_->retired.push_back(std::move(object));
  post([this] { state_->destroy_retired(); });
}

void EventLoop::on_signal(int number, Callback callback) {
  state_->signal_handlers[number] = std::move(callback);
  sigaddset(&state_->signals, number);
  ::pthread_sigmask(SIG_BLOCK, &state_->signals, nullptr);
  const int source =
      ::signalfd(state_->signal_source.get(), &state_->signals, SFD_NONBLOCK | SFD_CLOEXEC);
  if (source < 0) throw_errno("cannot watch signals");
  if (state_->signal_source) return;
  state_->signal_source = Descriptor(source);
  state_->signal_watcher.emplace(*this, source);
  state_->read_signals();
}

void EventLoop::on_child_exit(pid_t child, std::function<void(int)> callback) {
  state_->children.watch(child, std::move(callback));
}

void EventLoop::forget_child(pid_t child) { state_->children.forget(child); }

struct Timer::State {
  explicit State(asio::io_context& context) : timer(context.get_executor()) {}

  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer;
  Callback callback;
  /// Asio cannot recall a wait that has already completed, so this number tells stale waits apart.
  std::uint64_t generation = 0;
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(*loop.state_->context)) {}

Timer::~Timer() = default;

void Timer::start(Duration delay, Callback callback) {
  state_->callback = std::move(callback);
  state_->timer.expires_after(delay);
  state_->timer.async_wait([weak = std::weak_ptr(state_),
                            generation = ++state_->generation](const boost::system::error_code&) {
    const auto state = weak.lock();
    if (state && state->generation == generation) std::exchange(state->callback, nullptr)();
  });
}

void Timer::cancel() {
  ++state_->generation;
  state_->callback = nullptr;
}

bool Timer::pending() const { return state_->callback != nullptr; }

struct Watcher::State : std::enable_shared_from_this<State> {
  State(asio::io_context& context, int number) : descriptor(context.get_executor(), number) {}

  void wait(asio::posix::descriptor_base::wait_type direction, Callback State::* slot,
            Callback callback) {
    const bool is_waiting = this->*slot != nullptr;
    this->*slot = std::move(callback);
    if (is_waiting) return;
    descriptor.async_wait(direction,
                          [weak = weak_from_this(), slot](const boost::system::error_code&) {
                            if (const auto state = weak.lock()) {
                              std::exchange((*state).*slot, nullptr)();
                            }
                          });
  }

  asio::posix::basic_stream_descriptor<Executor> descriptor;
  Callback readable;
  Callback writable;
};

Watcher::Watcher(EventLoop& loop, int descriptor)
    : state_(std::make_shared<State>(*loop.state_->context, descriptor)) {
  set_non_blocking(descriptor);
}

Watcher::~Watcher() { state_->descriptor.release(); }

void Watcher::when_readable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_read, &State::readable, std::move(callback));
}

void Watcher::when_writable(Callback callback) {
  state_->wait(asio::posix::descriptor_base::wait_write, &State::writable, std::move(callback));
}

}  // namespace trun
