#include "worker/pool/command_tasks/transcript.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t task_output_bytes_max = std::size_t{16} << 20;
constexpr std::size_t waiting_bytes_max = std::size_t{64} << 20;
constexpr Duration flush_interval = 50ms;
constexpr std::size_t flush_bytes = std::size_t{16} << 10;

}  // namespace

Transcript::Transcript() { ::fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK); }

void Transcript::begin(std::uint64_t task, std::string_view account) {
  task_ = task;
  task_bytes_ = 0;
  is_cut_ = false;
  note(account);
}

void Transcript::add(int stream, std::string_view bytes) {
  if (is_cut_) return;
  task_bytes_ += bytes.size();
  is_cut_ = task_bytes_ > task_output_bytes_max || waiting_.size() > waiting_bytes_max / 2;
  if (is_cut_) return note("prints too much for the logs; its result will have the end");
  const std::string heading =
      formatted("task {} {}", task_, stream == STDOUT_FILENO ? "out" : "err");
  while (!bytes.empty()) {
    const std::string_view line = bytes.substr(0, bytes.find('\n'));
    const bool is_whole = line.size() < bytes.size();
    waiting_.append(heading).append(is_whole ? ": " : "+ ").append(line).push_back('\n');
    bytes.remove_prefix(line.size() + (is_whole ? 1 : 0));
  }
  flush_if_due();
}

void Transcript::note(std::string_view account) {
  if (waiting_.size() < waiting_bytes_max) waiting_ += formatted("task {} {}\n", task_, account);
  flush_if_due();
}

bool Transcript::flush_if_due() {
  const bool is_due = waiting_.size() >= flush_bytes || Clock::now() >= flushed_ + flush_interval;
  return waiting_.empty() || (is_due && flush());
}

bool Transcript::flush() {
  flushed_ = Clock::now();
  while (written_ < waiting_.size()) {
    const ssize_t count = ::write(STDOUT_FILENO, &waiting_[written_], waiting_.size() - written_);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    written_ = count < 0 ? waiting_.size() : written_ + static_cast<std::size_t>(count);
  }
  if (written_ >= waiting_.size() / 2) waiting_.erase(0, std::exchange(written_, 0));
  return waiting_.empty();
}

}  // namespace trun
