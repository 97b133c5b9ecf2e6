#include "orchestrator/record/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "orchestrator/record/json.hpp"
#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {

Recorder::Recorder(const std::string& id, std::function<void(const std::string&)> warn)
    : paths_(id), warn_(std::move(warn)) {
  if (make_folders(paths_.attempt_folder(0), 0700)) {
    lock_ = open_file(paths_.lock_file(), O_WRONLY | O_CREAT | O_EXCL);
  }
  if (!lock_) {
    give_warning();
    return;
  }
  flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 0, .l_pid = 0};
  ::fcntl(lock_.get(), F_OFD_SETLK, &whole);
  thread_ = std::thread(&Recorder::run, this);
}

Recorder::~Recorder() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

std::string Recorder::log_folder(std::uint32_t attempt) const {
  return lock_ ? paths_.attempt_folder(attempt) : "";
}

void Recorder::update(Record record) {
  const auto shared = std::make_shared<const Record>(std::move(record));
  // The ranks go first, so that a reader never finds them older than the job's state.
  if (shared->world_size > 0)
    save(paths_.ranks_file(shared->status.attempt), [shared] { return ranks_file_text(*shared); });
  save(paths_.job_file(), [shared] { return job_file_text(*shared); });
}

void Recorder::save_stacks(std::uint32_t attempt, std::string text) {
  save(paths_.attempt_folder(attempt) + "/stacks.txt", [text = std::move(text)] { return text; });
}

void Recorder::save(const std::string& path, std::function<std::string()> content) {
  if (!lock_) return;
  const std::scoped_lock lock(mutex_);
  std::erase_if(files_, [&](const auto& file) { return file.first == path; });
  files_.emplace_back(path, std::move(content));
  wake_.notify_all();
}

void Recorder::flush() {
  std::unique_lock lock(mutex_);
  wake_.wait_for(lock, std::chrono::seconds(1), [this] { return files_.empty() && !writing_; });
}

void Recorder::run() {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, [this] { return !files_.empty() || closing_; }), !files_.empty()) {
    const auto batch = std::exchange(files_, {});
    writing_ = true;
    lock.unlock();
    for (const auto& [path, content] : batch) {
      if (!replace_file(path, content())) give_warning();
    }
    lock.lock();
    writing_ = false;
    wake_.notify_all();
  }
}

void Recorder::give_warning() {
  if (!warn_) return;
  const std::string reason = errno_text(errno);
  std::exchange(warn_, nullptr)(
      formatted("cannot keep the job's record and logs in {}: {}; the job goes on (XDG_STATE_HOME "
                "moves them)",
                paths_.folder, reason));
}

}  // namespace trun
