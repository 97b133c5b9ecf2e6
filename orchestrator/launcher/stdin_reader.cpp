#include "orchestrator/launcher/stdin_reader.hpp"

#include <unistd.h>

#include <algorithm>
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
    std::array<char, chunk_bytes> buffer;
    while (wait_until_wanted()) {
      ssize_t count = 0;
      while ((count = ::read(descriptor, buffer.data(), buffer.size())) < 0 &&
             (errno == EAGAIN || errno == EINTR || errno == EIO)) {
        std::this_thread::sleep_for(50ms);
      }
      deliver({buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))});
    }
  }

  bool wait_until_wanted() {
    std::unique_lock lock(mutex);
    wake.wait(lock, [this] { return wanted || closed; });
    wanted = false;
    return !closed;
  }

  static constexpr std::size_t chunk_bytes = 65536;
  std::function<void(std::string)> deliver;
  int descriptor = 0;
  std::mutex mutex;
  std::condition_variable wake;
  bool wanted = false;
  bool closed = false;
};

StdinReader::StdinReader(EventLoop& loop, int descriptor, std::function<void(std::string)> on_input)
    : on_input_(std::move(on_input)), shared_(std::make_shared<Shared>()) {
  shared_->descriptor = descriptor;
  shared_->deliver = [this, post = loop.poster()](std::string bytes) {
    post([this, bytes = std::move(bytes)] {
      chunk_ = bytes;
      reading_ = false;
      advance();
    });
  };
}

StdinReader::~StdinReader() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->closed = true;
  shared_->wake.notify_one();
}

void StdinReader::allow(std::size_t bytes) {
  credit_ += bytes;
  advance();
}

void StdinReader::advance() {
  if (reading_ || credit_ < Shared::chunk_bytes) return;
  if (chunk_) {
    credit_ -= chunk_->size();
    on_input_(*chunk_);
    if (chunk_->empty()) return;
    chunk_.reset();
  }
  reading_ = true;
  const std::scoped_lock lock(shared_->mutex);
  shared_->wanted = true;
  shared_->wake.notify_one();
  // Detached, because nothing can interrupt its read.
  if (!started_) std::thread(&Shared::run, shared_).detach();
  started_ = true;
}

}  // namespace trun
