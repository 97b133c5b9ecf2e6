#include "base/file_lock.hpp"

#include <fcntl.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/folders.hpp"

namespace trun {
namespace {

bool lock_whole(int file, int command, FileLock::Kind kind) {
  flock range{};
  range.l_type = kind == FileLock::Kind::shared ? F_RDLCK : F_WRLCK;
  return ::fcntl(file, command, &range) == 0 ||
         (errno != EAGAIN && errno != EACCES && errno != EINTR);
}

}  // namespace

FileLock::FileLock(const std::string& path) {
  if (make_folders(parent_folder(path), 0700)) {
    file_ = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW);
  }
  if (!file_) throw_errno("cannot write to " + parent_folder(path));
}

bool FileLock::try_take(Kind kind) const { return lock_whole(file_.get(), F_OFD_SETLK, kind); }

void FileLock::take(Kind kind) const {
  while (!lock_whole(file_.get(), F_OFD_SETLKW, kind)) {
  }
}

}  // namespace trun
