// The part of CheckpointFolder that writes, which it does only while no rank runs.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <ranges>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/checkpoints/checkpoint_folder.hpp"
#include "orchestrator/files/content.hpp"
#include "orchestrator/job/checkpoints/file_kinds.hpp"

namespace trun {
namespace {

// Byte 0 of the lock is held during a restore, for hosts that share the folder. Each job holds a
// byte of its own, which all its hosts share.
constexpr off_t restore_byte = 0;

flock range_of(short type, off_t start, off_t length) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length, .l_pid = 0};
}

void set_lock(int file, short type, off_t byte) {
  const flock range = range_of(type, byte, 1);
  ::fcntl(file, F_OFD_SETLKW, &range);
}

bool is_locked_by_another(int file, off_t start, off_t length) {
  flock range = range_of(F_WRLCK, start, length);
  return ::fcntl(file, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

/// Files must be moved within one file system, so a mount point keeps them inside itself.
std::string choose_own_folder(const std::string& folder) {
  const std::string real = std::filesystem::weakly_canonical(folder);
  const std::string parent = parent_folder(real);
  make_folders(parent, 0700);
  struct stat inner{};
  struct stat outer{};
  const bool is_mount = ::stat(real.c_str(), &inner) == 0 && ::stat(parent.c_str(), &outer) == 0 &&
                        inner.st_dev != outer.st_dev;
  if (is_mount || ::access(parent.c_str(), W_OK) != 0) return real + "/.trun-checkpoints";
  return formatted("{}/.trun-checkpoints-{}", parent, last_name(real));
}

}  // namespace

void CheckpointFolder::claim() {
  if (lock_) return;
  own_folder_ = choose_own_folder(folder_);
  Descriptor lock;
  if (make_folders(own_folder_, 0700)) lock = open_file(own_folder_ + "/lock", O_RDWR | O_CREAT);
  if (!lock) {
    throw UsageError(formatted("cannot write to the checkpoint folder {}: {}", quote(folder_),
                               errno_text(errno)));
  }
  const off_t own_byte = 2 + static_cast<off_t>(std::hash<std::string>()(job_) % INT32_MAX);
  set_lock(lock.get(), F_RDLCK, own_byte);
  if (is_locked_by_another(lock.get(), 1, own_byte - 1) ||
      is_locked_by_another(lock.get(), own_byte + 1, 0)) {
    throw UsageError(formatted("another job keeps its checkpoints in {}", quote(folder_)),
                     "wait for that job, or give this one another folder");
  }
  lock_ = std::move(lock);
}

std::string CheckpointFolder::restore(std::uint32_t attempt) {
  claim();
  set_lock(lock_.get(), F_WRLCK, restore_byte);
  try {
    std::string aside = make_equal(*generations_.announced(), attempt);
    set_lock(lock_.get(), F_UNLCK, restore_byte);
    return aside;
  } catch (const Error&) {
    set_lock(lock_.get(), F_UNLCK, restore_byte);
    throw;
  }
}

std::string CheckpointFolder::make_equal(const Generation& generation, std::uint32_t attempt) {
  std::map<std::string_view, const FileEntry*> wanted;
  for (const FileEntry& file : generation.files) {
    wanted[file.path] = &file;
    if ((file.traits & FileEntry::is_log) != 0) logs_.insert(file.path);
  }
  const std::string aside = formatted("{}/{}-before-attempt-{}", own_folder_, job_, attempt);
  bool has_moved = false;
  std::set<std::string> present;
  const std::vector<SeenFile> found = list_checkpoint_folder(folder_);
  // A folder comes after its content here, and stays if it still holds a log.
  for (const SeenFile& file : std::views::reverse(found)) {
    const std::string& path = file.entry.path;
    const auto match = wanted.find(path);
    const bool is_log =
        !file.entry.is_folder() && (is_named_like_log(path) || logs_.contains(path));
    if (is_log || (match != wanted.end() && is_equal(file, *match->second))) {
      present.insert(path);
    } else if (file.entry.is_folder()) {
      ::rmdir(path_of(path).c_str());
    } else {
      move_aside(path, aside);
      has_moved = true;
    }
  }
  restored_.clear();
  for (const FileEntry& file : generation.files) {
    if (!present.contains(file.path) && !put_in_place(file)) continue;
    if (file.is_regular() && (file.traits & FileEntry::is_log) == 0) restored_.push_back(file.path);
  }
  set_times(generation.files);
  return has_moved ? aside : "";
}

bool CheckpointFolder::is_equal(const SeenFile& found, const FileEntry& wanted) {
  if ((found.entry.mode & S_IFMT) != (wanted.mode & S_IFMT)) return false;
  if (!wanted.is_regular()) return found.entry.digest == wanted.digest;
  if (found.entry.size != wanted.size) return false;
  const std::string& digest = known(found).entry.digest;
  return digest.empty() ? has_content(path_of(wanted.path), wanted.size, wanted.digest)
                        : digest == wanted.digest;
}

void CheckpointFolder::move_aside(const std::string& path, const std::string& aside) const {
  std::string target = formatted("{}/{}", aside, path);
  while (::access(target.c_str(), F_OK) == 0) target += "+";
  if (!make_folders(parent_folder(target), 0700) ||
      std::rename(path_of(path).c_str(), target.c_str()) != 0) {
    throw_errno(formatted("cannot move {} out of the way", quote(path_of(path))));
  }
}

bool CheckpointFolder::put_in_place(const FileEntry& file) {
  const std::string path = path_of(file.path);
  bool is_made = make_folders(parent_folder(path), 0777);
  if (file.is_folder()) {
    is_made = is_made && make_folders(path, (file.mode & 0777) | S_IRWXU);
  } else if (!file.is_regular()) {
    is_made = is_made && ::symlink(file.digest.c_str(), path.c_str()) == 0;
  } else {
    const std::string object = generations_.store().object_path(file.digest);
    const std::string draft = own_folder_ + "/draft";
    const Descriptor from = open_file(object, O_RDONLY);
    const Descriptor to = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    FileEntry copied = file;
    is_made = is_made && to && from && copy_and_hash(from.get(), to.get(), copied);
    const int error = errno;
    if (!is_made || copied.digest != file.digest) ::unlink(draft.c_str());
    if (!from || (is_made ? copied.digest != file.digest : error == ENODATA)) {
      ::unlink(object.c_str());
      return false;
    }
    errno = error;
    is_made = is_made && ::fchmod(to.get(), (file.mode & 0777) | S_IRUSR) == 0 &&
              std::rename(draft.c_str(), path.c_str()) == 0;
  }
  if (!is_made) throw_errno("cannot write " + quote(path));
  return true;
}

// Frameworks choose and rotate checkpoints by these times. A time of access of 0 shows later that
// nobody has read a file.
void CheckpointFolder::set_times(const Manifest& files) {
  for (const FileEntry& file : files) {
    if ((file.traits & FileEntry::is_log) != 0 || S_ISLNK(file.mode)) continue;
    const std::string path = path_of(file.path);
    const std::array times{timespec{}, timespec_of(file.modified)};
    struct stat status{};
    if (::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0 &&
        ::lstat(path.c_str(), &status) == 0 && file.is_regular()) {
      known_[file.path] = {nanoseconds_of(status.st_ctim), file};
    }
  }
}

}  // namespace trun
