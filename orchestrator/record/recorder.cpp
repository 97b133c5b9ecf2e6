#include "orchestrator/record/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/folders.hpp"
#include "base/quiet_thread.hpp"
#include "base/text.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

// A disk that does not answer holds the job up for no longer than this.
constexpr Duration disk_patience = 1000ms;

}  // namespace

Recorder::Recorder(const std::string& id, bool is_head,
                   std::function<void(const std::string&)> warn)
    : paths_(id), warn_(std::move(warn)) {
  if (make_folders(paths_.attempt_folder(0), 0700)) {
    lock_ = is_head ? open_file(paths_.folder, O_PATH)
                    : open_file(paths_.lock_file(), O_WRONLY | O_CREAT | O_EXCL);
  }
  if (!lock_) {
    give_warning();
    return;
  }
  flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 0, .l_pid = 0};
  ::fcntl(lock_.get(), F_OFD_SETLK, &whole);
  thread_ = start_quiet_thread([this] { run(); });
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
  // A start does not wait for the disk, and the kernel writes its record out within half a minute.
  const bool has_ended_now = has_ended(shared->status.state);
  const bool is_young = shared->updated - shared->started < 1;
  const Durability durability =
      is_young && !has_ended_now ? Durability::cached : Durability::on_disk;
  // The ranks go first, so that a reader never finds them older than the job's state.
  const std::uint32_t attempt = shared->status.attempt;
  if (shared->world_size > 0) {
    save({paths_.ranks_file(attempt), [shared] { return ranks_file_text(*shared); }, durability});
  }
  File job{paths_.job_file(), [shared] { return job_file_text(*shared); }, durability};
  if (has_ended_now) {
    job.folders_to_sync = {paths_.attempt_folder(attempt), paths_.folder, paths_.folder + "/.."};
  }
  save(std::move(job));
}

void Recorder::save_stacks(std::uint32_t attempt, std::string text) {
  save({paths_.attempt_folder(attempt) + "/stacks.txt", [text = std::move(text)] { return text; }});
}

void Recorder::save_mark(std::uint32_t attempt, const std::string& name) {
  save({paths_.attempt_folder(attempt) + "/" + name, [] { return std::string(); }});
}

void Recorder::save_samples(std::uint32_t attempt, Samples samples) {
  save({paths_.samples_file(attempt),
        [samples = std::move(samples)] { return samples_file_text(samples); }});
}

void Recorder::save_trace(std::string text) {
  save({paths_.trace_file(), [text = std::move(text)] { return text; }});
}

void Recorder::save(File file) {
  if (!lock_) return;
  const std::scoped_lock lock(mutex_);
  std::erase_if(files_, [&](const File& older) { return older.path == file.path; });
  files_.push_back(std::move(file));
  wake_.notify_all();
}

void Recorder::flush() {
  std::unique_lock lock(mutex_);
  wake_.wait_for(lock, disk_patience, [this] { return files_.empty() && !writing_; });
}

void Recorder::await_first_update() {
  if (!lock_) return;
  std::unique_lock lock(mutex_);
  wake_.wait_for(lock, disk_patience, [this] { return has_first_update_; });
}

void Recorder::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return !files_.empty() || closing_; });
    if (files_.empty()) return;
    const auto batch = std::exchange(files_, {});
    writing_ = true;
    lock.unlock();
    for (const File& file : batch) {
      if (!replace_file(file.path, file.content(), file.durability)) give_warning();
      for (const std::string& folder : file.folders_to_sync) sync_folder(folder);
    }
    lock.lock();
    writing_ = false;
    has_first_update_ |= std::ranges::count(batch, paths_.job_file(), &File::path) > 0;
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
