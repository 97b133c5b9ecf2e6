#include "orchestrator/launcher/stdin_reader.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

namespace trun {

struct StdinReader::Shared {
  void run() {
    // With SIGTTIN blocked, reading the terminal from the background fails instead of stopping
    // trun.
    sigset_t background{};
    sigaddset(&background, SIGTTIN);
    ::pthread_sigmask(SIG_BLOCK, &background, nullptr);
    std::array<char, 65536> buffer;
    for (std::size_t used = 0;;) {
      std::unique_lock lock(mutex);
      allowance -= std::exchange(used, 0);
      wake.wait(lock, [this] { return allowance > 0 || closed; });
      if (closed) return;
      const std::size_t wanted = std::min(allowance, buffer.size());
      lock.unlock();
      const ssize_t count = ::read(STDIN_FILENO, buffer.data(), wanted);
      if (count < 0 && (errno == EAGAIN || errno == EINTR || errno == EIO)) {
        std::this_thread::sleep_for(50ms);
        continue;
      }
      used = static_cast<std::size_t>(std::max<ssize_t>(count, 0));
      post([deliver = on_input, bytes = std::string(buffer.data(), used)] { deliver(bytes); });
      if (used == 0) return;
    }
  }

  std::function<void(Callback)> post;
  std::function<void(std::string)> on_input;
  std::mutex mutex;
  std::condition_variable wake;
  std::size_t allowance = 0;
  bool closed = false;
};

StdinReader::StdinReader(EventLoop& loop, std::function<void(std::string)> on_input)
    : shared_(std::make_shared<Shared>()) {
  shared_->post = loop.poster();
  shared_->on_input = std::move(on_input);
}

StdinReader::~StdinReader() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->closed = true;
  shared_->wake.notify_one();
}

void StdinReader::allow(std::size_t bytes) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->allowance += bytes;
  shared_->wake.notify_one();
  // Detached, because nothing can interrupt its read.
  if (!std::exchange(started_, true)) std::thread(&Shared::run, shared_).detach();
}

}  // namespace trun
