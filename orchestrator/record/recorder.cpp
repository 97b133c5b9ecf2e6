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
namespace {

bool replace_file(const std::string& path, std::string_view content) {
  const std::string temporary = path + ".new";
  const Descriptor file = open_file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
  // ext4 answers a rename over a file by going to the disk, which can take a busy one a second.
  const bool replaced =
      file && write_all(file.get(), content) &&
      (::renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0 ||
       std::rename(temporary.c_str(), path.c_str()) == 0);
  const int error = errno;
  ::unlink(temporary.c_str());
  errno = error;
  return replaced;
}

}  // namespace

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
  {
    const std::scoped_lock lock(mutex_);
    next_ = std::move(record);
  }
  wake_.notify_one();
}

void Recorder::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return next_ || closing_; });
    const std::optional<Record> record = std::exchange(next_, std::nullopt);
    lock.unlock();
    if (!record) return;
    // The ranks go first, so that a reader never finds them older than the job's state.
    if ((record->world_size > 0 &&
         !replace_file(paths_.ranks_file(record->status.attempt), ranks_file_text(*record))) ||
        !replace_file(paths_.job_file(), job_file_text(*record))) {
      give_warning();
    }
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
