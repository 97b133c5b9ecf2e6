#include "orchestrator/staging/work_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <unordered_map>
#include <utility>

#include "orchestrator/staging/starting_point.hpp"
#include "transport/digest.hpp"
#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// One lock file serves a folder. Its byte 0 is held while files are checked or replaced, and each
// running job holds a byte of its own, which all its hosts share where they share the folder.
constexpr off_t mutex_byte = 0;

mode_t permissions_of(const ProjectFile& file) {
  return (file.mode & 0777) | (S_ISDIR(file.mode) ? S_IRWXU : S_IRUSR);
}

std::string parent_of(const std::string& name) {
  return contains(name, "/") ? name.substr(0, name.rfind('/')) : "";
}

}  // namespace

WorkFolder::WorkFolder(std::string folder, std::vector<ProjectFile> files, bool whole_tree,
                       std::string_view job_id)
    : result_{.folder = std::move(folder)},
      files_(std::move(files)),
      whole_tree_(whole_tree),
      job_byte_(2 + static_cast<off_t>(std::hash<std::string_view>()(job_id) % INT32_MAX)) {
  if (make_folders(result_.folder, 0700))
    lock_file_ = open_file(path_of(".trun-lock"), O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!lock_file_) throw_errno("cannot write to the work folder " + result_.folder);
  lock(F_WRLCK, mutex_byte);  // An error ends the agent's use of this object, and so the lock.
  Ledger ledger(path_of(ledger_name));
  survey(ledger);
  if (wanted_.empty()) {
    commit(ledger);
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

void WorkFolder::require_no_other_job(const std::string& name) const {
  const auto is_held = [this](off_t start, off_t length) {
    flock range{
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length, .l_pid = 0};
    return ::fcntl(lock_file_.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  };
  if (!is_held(1, job_byte_ - 1) && !is_held(job_byte_ + 1, 0)) return;
  throw UsageError(
      formatted("another job is running in {}, so {} cannot be replaced\n"
                "wait for that job (trun status lists it), or launch from a copy of this folder",
                result_.folder, quote(name)));
}

std::string WorkFolder::incoming(std::uint32_t index) {
  if (incoming_folder_.empty()) {
    std::string folder = path_of(".trun-copy-XXXXXX");
    if (::mkdtemp(folder.data()) == nullptr)
      throw_errno("cannot write to the work folder " + result_.folder);
    incoming_folder_ = folder;
  }
  return formatted("{}/{}", incoming_folder_, index);
}

void WorkFolder::discard_incoming() {
  if (!incoming_folder_.empty()) remove_tree(std::exchange(incoming_folder_, {}));
}

bool WorkFolder::look_up(const std::string& name, struct stat& status) {
  const std::string parent = parent_of(name);
  if (!parent.empty() && !real_folders_.contains(parent)) {
    if (!look_up(parent, status) || !S_ISDIR(status.st_mode)) return false;
    real_folders_.insert(parent);
  }
  return ::lstat(path_of(name).c_str(), &status) == 0;
}

WorkFolder::Found WorkFolder::find(const ProjectFile& file, Ledger& ledger) {
  struct stat status{};
  if (!look_up(file.path, status)) return Found::nothing;
  Ledger::Entry there = ledger.look_at(file.path, path_of(file.path), status);
  if (there.type == (file.mode & S_IFMT) && there.digest == file.digest) {
    if (!S_ISLNK(file.mode) && (status.st_mode & 0777) != permissions_of(file))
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
    const ProjectFile& file = files_[index];
    check_stays_inside(file.path);
    const Found found = find(file, ledger);
    if (found == Found::current) continue;
    if (found != Found::nothing) require_no_other_job(file.path);
    missing_.push_back(index);
    if (S_ISREG(file.mode)) wanted_.insert(index);
  }
}

void WorkFolder::receive(const FileChunk& chunk) {
  if (!wanted_.contains(chunk.file)) throw ProtocolError("a file that was not asked for");
  const ProjectFile& file = files_[chunk.file];
  const std::string temporary = incoming(chunk.file);
  if (!receiving_) receiving_ = open_file(temporary, O_WRONLY | O_CREAT | O_EXCL);
  if (!receiving_ || !write_all(receiving_.get(), chunk.bytes))
    throw_errno("cannot write " + path_of(file.path));
  if (!chunk.last) return;
  ::fchmod(receiving_.get(), permissions_of(file));
  if (::close(receiving_.release()) != 0) throw_errno("cannot write " + path_of(file.path));
  if ((chunk.bytes.size() == file.size ? digest_of(chunk.bytes) : digest_of_file(temporary)) !=
      file.digest) {
    throw UsageError(
        formatted("{} has changed since trun was started; run again", quote(file.path)));
  }
  wanted_.erase(chunk.file);
  if (!wanted_.empty()) return;
  lock(F_WRLCK, mutex_byte);
  Ledger ledger(path_of(ledger_name));  // A host that shares the folder may have been here since.
  real_folders_.clear();
  commit(ledger);
  lock(F_UNLCK, mutex_byte);
}

void WorkFolder::commit(Ledger& ledger) {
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
  for (const ProjectFile& file : files_) types[file.path] = file.mode & S_IFMT;
  std::vector<std::string> dropped;
  for (const auto& [name, entry] : ledger.entries()) {
    if (const auto kept = types.find(name); kept == types.end() || kept->second != entry.type)
      dropped.push_back(name);
  }
  // Backwards, so that a folder comes after its content. It stays if the job has written in it.
  std::ranges::reverse(dropped);
  for (const std::string& name : dropped) {
    check_stays_inside(name);
    const Ledger::Entry copied = ledger.entries().at(name);
    struct stat status{};
    if (look_up(name, status) && (status.st_mode & S_IFMT) == copied.type &&
        ledger.look_at(name, path_of(name), status).digest == copied.digest) {
      require_no_other_job(name);
      if (std::remove(path_of(name).c_str()) == 0 && copied.type != S_IFDIR) ++result_.removed;
    }
    ledger.erase(name);
  }
  real_folders_.clear();
}

void WorkFolder::install(std::uint32_t index, Ledger& ledger) {
  const ProjectFile& file = files_[index];
  make_way(parent_of(file.path));
  const Found found = find(file, ledger);
  if (found == Found::current) return;
  if (found != Found::nothing) require_no_other_job(file.path);
  if (found == Found::foreign ||
      (found == Found::outdated && ledger.entries().at(file.path).type != (file.mode & S_IFMT)))
    set_aside(file.path);
  const std::string path = path_of(file.path);
  const bool made =
      S_ISDIR(file.mode)
          ? ::mkdir(path.c_str(), 0700) == 0 && ::chmod(path.c_str(), permissions_of(file)) == 0
          : (S_ISREG(file.mode) || ::symlink(file.digest.c_str(), incoming(index).c_str()) == 0) &&
                std::rename(incoming(index).c_str(), path.c_str()) == 0;
  if (!made) throw_errno("cannot write " + path);
  ledger.set(file.path, {file.digest, file.mode & S_IFMT});
  if (!S_ISDIR(file.mode)) ++result_.copied;
}

void WorkFolder::make_way(const std::string& name) {
  if (name.empty() || real_folders_.contains(name)) return;
  make_way(parent_of(name));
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
