#include "orchestrator/files/work_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <unordered_map>
#include <utility>

#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

// One lock file serves a folder. Its byte 0 is held while files are checked or replaced, and each
// running job holds a byte of its own, which all its hosts share where they share the folder.
constexpr off_t mutex_byte = 0;

mode_t permissions_of(const FileEntry& file) {
  return (file.mode & 0777) | (S_ISDIR(file.mode) ? S_IRWXU : S_IRUSR);
}

bool is_linked(const FileEntry& file) {
  return S_ISREG(file.mode) && (file.traits & FileEntry::is_linked) != 0;
}

}  // namespace

WorkFolder::WorkFolder(const Options& options, Manifest files)
    : result_{.folder = options.folder},
      files_(std::move(files)),
      incoming_folder_(options.incoming_folder),
      whole_tree_(options.whole_tree),
      tell_(options.tell),
      job_byte_(2 + static_cast<off_t>(std::hash<std::string_view>()(options.job_id) % INT32_MAX)) {
  if (make_folders(result_.folder, 0700)) top_ = open_file(result_.folder, O_PATH | O_DIRECTORY);
  if (top_) lock_file_ = open_file(path_of(".trun-lock"), O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!lock_file_) throw_errno("cannot write to the work folder " + result_.folder);
  lock_folder();  // An error ends the agent's use of this object, and so the lock.
  Ledger ledger(path_of(ledger_name));
  survey(ledger);
  if (wanted_.empty()) {
    replace_files(ledger);
  } else {
    ledger.save();
  }
  lock(F_UNLCK, mutex_byte);
}

WorkFolder::~WorkFolder() { discard_incoming(); }

// A file system without locks loses only the protection of one job from another.
void WorkFolder::lock(short type, off_t start) const {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = 1, .l_pid = 0};
  ::fcntl(lock_file_.get(), F_OFD_SETLKW, &range);
}

void WorkFolder::lock_folder() const {
  tell_(formatted("waiting for another process to unlock {}", path_of(".trun-lock")));
  lock(F_WRLCK, mutex_byte);
  tell_("bringing its work folder up to date");
}

void WorkFolder::require_no_other_job(const std::string& name) const {
  const auto is_held = [this](off_t start, off_t length) {
    flock range{
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length, .l_pid = 0};
    return ::fcntl(lock_file_.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  };
  if (!is_held(1, job_byte_ - 1) && !is_held(job_byte_ + 1, 0)) return;
  throw UsageError(
      formatted("another job is running in {}, so {} cannot be replaced", result_.folder,
                quote(name)),
      "wait for that job (trun status lists it), or launch from a copy of this folder");
}

std::string WorkFolder::incoming(std::uint32_t index) {
  if (!has_incoming_folder_) {
    if (::mkdir(incoming_folder_.c_str(), 0700) != 0)
      throw_errno("cannot write to the work folder " + result_.folder);
    has_incoming_folder_ = true;
  }
  return formatted("{}/{}", incoming_folder_, index);
}

void WorkFolder::discard_incoming() {
  if (!has_incoming_folder_) return;
  remove_tree(incoming_folder_);
  has_incoming_folder_ = false;
}

bool WorkFolder::look_up(const std::string& name, struct stat& status) {
  const std::string parent = parent_folder(name);
  if (!parent.empty() && !real_folders_.contains(parent)) {
    if (!look_up(parent, status) || !S_ISDIR(status.st_mode)) return false;
    real_folders_.insert(parent);
  }
  return ::fstatat(top_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
}

WorkFolder::Found WorkFolder::find(const FileEntry& file, Ledger& ledger) {
  struct stat status{};
  if (!look_up(file.path, status)) return Found::nothing;
  Ledger::Entry there = ledger.look_at(file.path, path_of(file.path), status, file.digest);
  // A job may write to a file of the project, so that must not be a link into the store.
  const bool is_stored = is_sealed(status, there.digest);
  if (there.type == (file.mode & S_IFMT) && there.digest == file.digest &&
      (!is_stored || is_linked(file))) {
    if (!S_ISLNK(file.mode) && !is_linked(file) && (status.st_mode & 0777) != permissions_of(file))
      ::chmod(path_of(file.path).c_str(), permissions_of(file));
    ledger.set(file.path, std::move(there));
    return Found::current;
  }
  const auto copied = ledger.entries().find(file.path);
  const bool as_left = copied != ledger.entries().end() && copied->second.type == there.type &&
                       copied->second.digest == there.digest;
  return as_left ? Found::outdated : Found::foreign;
}

void WorkFolder::survey(Ledger& ledger) {
  for (std::uint32_t index = 0; index < files_.size(); ++index) {
    const FileEntry& file = files_[index];
    const Found found = find(file, ledger);
    if (found == Found::current) continue;
    if (found != Found::nothing) require_no_other_job(file.path);
    missing_.push_back(index);
    if (S_ISREG(file.mode)) wanted_.push_back(&file);
  }
}

Staged WorkFolder::commit(const Store& store) {
  if (!wanted_.empty()) {
    tell_("bringing its work folder up to date");
    take_in(store);
    lock_folder();
    Ledger ledger(path_of(ledger_name));  // A host that shares the folder may have been here since.
    real_folders_.clear();
    replace_files(ledger);
    lock(F_UNLCK, mutex_byte);
  }
  wanted_.clear();
  files_ = Manifest();
  return result_;
}

void WorkFolder::take_in(const Store& store) {
  for (const FileEntry* file : wanted_) {
    const std::string temporary = incoming(static_cast<std::uint32_t>(file - files_.data()));
    if (is_linked(*file)) {
      if (!store.link_out(*file, temporary)) throw_errno("cannot write " + path_of(file->path));
      continue;
    }
    Descriptor copy = store.copy_out(*file, temporary);
    if (copy) ::fchmod(copy.get(), permissions_of(*file));
    if (!copy || ::close(copy.release()) != 0) throw_errno("cannot write " + path_of(file->path));
  }
}

void WorkFolder::replace_files(Ledger& ledger) {
  try {
    if (whole_tree_) remove_dropped(ledger);
    for (const std::uint32_t index : missing_) install(index, ledger);
  } catch (const Error&) {
    ledger.save();
    discard_incoming();  // No destructor runs if the constructor throws.
    throw;
  }
  discard_incoming();
  if (!ledger.save()) throw_errno("cannot write " + path_of(ledger_name));
  lock(F_RDLCK, job_byte_);
}

void WorkFolder::remove_dropped(Ledger& ledger) {
  std::unordered_map<std::string_view, std::uint32_t> types;
  for (const FileEntry& file : files_) types[file.path] = file.mode & S_IFMT;
  std::vector<std::string> dropped;
  for (const auto& [name, entry] : ledger.entries()) {
    if (const auto kept = types.find(name); kept == types.end() || kept->second != entry.type)
      dropped.push_back(name);
  }
  // The order is reversed, so that a folder is emptied first. It stays if the job has written in
  // it.
  std::ranges::reverse(dropped);
  for (const std::string& name : dropped) {
    check_stays_inside(name);
    const Ledger::Entry copied = ledger.entries().at(name);
    struct stat status{};
    if (look_up(name, status) && (status.st_mode & S_IFMT) == copied.type &&
        ledger.look_at(name, path_of(name), status).digest == copied.digest) {
      require_no_other_job(name);
      const bool is_removed = std::remove(path_of(name).c_str()) == 0;
      if (is_removed && copied.type != S_IFDIR) ++result_.removed;
    }
    ledger.erase(name);
  }
  real_folders_.clear();
}

void WorkFolder::install(std::uint32_t index, Ledger& ledger) {
  const FileEntry& file = files_[index];
  make_way(parent_folder(file.path));
  const Found found = find(file, ledger);
  if (found == Found::current) return;
  if (found != Found::nothing) require_no_other_job(file.path);
  if (found == Found::foreign ||
      (found == Found::outdated && ledger.entries().at(file.path).type != (file.mode & S_IFMT)))
    set_aside(file.path);
  const std::string path = path_of(file.path);
  bool made = false;
  if (S_ISDIR(file.mode)) {
    made = ::mkdir(path.c_str(), 0700) == 0 && ::chmod(path.c_str(), permissions_of(file)) == 0;
  } else {
    // A regular file is already waiting under its temporary name, and a link is made there.
    const std::string temporary = incoming(index);
    made = S_ISREG(file.mode) || ::symlink(file.digest.c_str(), temporary.c_str()) == 0;
    made = made && std::rename(temporary.c_str(), path.c_str()) == 0;
  }
  if (!made) throw_errno("cannot write " + path);
  ledger.set(file.path, {file.digest, file.mode & S_IFMT});
  if (!S_ISDIR(file.mode)) ++result_.copied;
}

void WorkFolder::make_way(const std::string& name) {
  if (name.empty() || real_folders_.contains(name)) return;
  make_way(parent_folder(name));
  struct stat status{};
  if (look_up(name, status) && !S_ISDIR(status.st_mode)) set_aside(name);
  if (!make_folders(path_of(name), 0700)) throw_errno("cannot write " + path_of(name));
  real_folders_.insert(name);
}

void WorkFolder::set_aside(const std::string& name) {
  require_no_other_job(name);
  std::string kept = name + ".trun-kept";
  struct stat status{};
  for (int number = 2; look_up(kept, status); ++number)
    kept = formatted("{}.trun-kept-{}", name, number);
  if (std::rename(path_of(name).c_str(), path_of(kept).c_str()) != 0)
    throw_errno("cannot move " + path_of(name) + " out of the way");
  result_.set_aside.push_back(kept);
  real_folders_.clear();
}

}  // namespace trun
