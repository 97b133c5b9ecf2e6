#include "transport/io/background_thread.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/quiet_thread.hpp"

namespace trun {

struct BackgroundThread::State {
  /// Returns an empty job once the thread is to end.
  std::function<Callback()> next_job() {
    std::unique_lock lock(mutex);
    is_busy = false;
    changed.notify_all();
    changed.wait(lock, [this] { return is_stopped || !jobs.empty(); });
    if (is_stopped) return nullptr;
    auto job = std::move(jobs.front());
    jobs.pop_front();
    is_busy = true;
    return job;
  }

  std::function<void(Callback)> post;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<Callback()>> jobs;
  bool is_busy = false;
  bool is_stopped = false;  ///< Only the loop's thread writes this.
};

BackgroundThread::BackgroundThread(EventLoop& loop) : state_(std::make_shared<State>()) {
  state_->post = loop.poster();
}

void BackgroundThread::push(std::function<Callback()> job) {
  if (state_->is_stopped) return;
  {
    const std::scoped_lock lock(state_->mutex);
    state_->jobs.push_back(std::move(job));
  }
  state_->changed.notify_all();
  if (!thread_.joinable()) thread_ = start_quiet_thread([state = state_] { serve(state); });
}

void BackgroundThread::serve(const std::shared_ptr<State>& state) {
  while (const auto job = state->next_job()) {
    state->post([weak = std::weak_ptr(state), done = job()] {
      const auto live = weak.lock();
      if (live && !live->is_stopped) done();
    });
  }
}

bool BackgroundThread::stop() {
  constexpr Duration patience = 500ms;
  std::unique_lock lock(state_->mutex);
  state_->is_stopped = true;
  state_->jobs.clear();
  state_->changed.notify_all();
  if (!thread_.joinable()) return !state_->is_busy;
  const bool is_idle =
      state_->changed.wait_for(lock, patience, [this] { return !state_->is_busy; });
  lock.unlock();
  if (is_idle) {
    thread_.join();
  } else {
    thread_.detach();
  }
  return is_idle;
}

}  // namespace trun
