#include "orchestrator/staging/work_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "transport/digest.hpp"
#include "transport/folders.hpp"
#include "transport/process.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// One lock file serves a folder. Its byte 0 is held while files are checked or replaced, and each
// running job holds a byte of its own, which all its hosts share where they share the folder.
constexpr off_t mutex_byte = 0;

enum class Copy : std::uint8_t { absent, equal, different };

Copy compare(const std::string& path, const ProjectFile& file) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return Copy::absent;
  const bool equal = S_ISREG(status.st_mode) &&
                     static_cast<std::uint64_t>(status.st_size) == file.size &&
                     digest_of_file(path) == file.digest;
  return equal ? Copy::equal : Copy::different;
}

void check_stays_inside(const std::string& path) {
  if (std::ranges::any_of(split(path, '/'),
                          [](auto part) { return part.empty() || part == ".."; })) {
    throw ProtocolError(formatted("the path {} leaves its folder", quote(path)));
  }
}

bool can_enter(const std::string& folder) {
  return is_folder(folder) && ::access(folder.c_str(), X_OK) == 0;
}

std::string from_home(const std::string& path) {
  if (path.starts_with('/')) return path;
  if (path == "~" || path.starts_with("~/")) return home_folder() + path.substr(1);
  return home_folder() + "/" + path;
}

}  // namespace

StartingPoint choose_starting_point(const Survey& survey) {
  const Project& project = survey.project;
  StartingPoint start{.folder = project.folder, .command = survey.command};
  if (!survey.workdir.empty()) {
    start.folder = from_home(survey.workdir);
    if (can_enter(start.folder)) return start;
    throw UsageError(formatted("the workdir {} is missing or closed; make it, or name another",
                               quote(start.folder)));
  }
  for (const ProjectFile& file : project.files) {
    check_stays_inside(file.path);
    const std::string path = project.folder + "/" + file.path;
    const Copy copy = compare(path, file);
    if (copy == Copy::different && !survey.is_restart) {
      throw UsageError(formatted(
          "its copy of {} differs from the one here\n"
          "update or remove it, or run each host's own with --workdir (this trun has no --sync)",
          path));
    }
    start.needs_copy = start.needs_copy || copy == Copy::absent;
  }
  if (start.needs_copy) {
    check_stays_inside(project.work_folder);
    start.folder = from_home(".local/share/trun/projects/" + project.work_folder);
    for (const ProjectFile& file : project.files) {
      std::string& argument = start.command.at(file.argument);
      if (argument != file.path) argument = "./" + file.path;
    }
  } else if (!can_enter(start.folder)) {
    start.folder = can_enter(home_folder()) ? home_folder() : "/";
    start.note = formatted("no folder {} there, so ranks start in {}", printable(project.folder),
                           printable(start.folder));
  }
  return start;
}

WorkFolder::WorkFolder(std::string folder, std::vector<ProjectFile> files, std::string_view job_id)
    : folder_(std::move(folder)),
      files_(std::move(files)),
      job_byte_(2 + static_cast<off_t>(std::hash<std::string_view>()(job_id) % INT32_MAX)) {
  if (make_folders(folder_, 0700))
    lock_file_ = open_file(folder_ + "/.trun-lock", O_RDWR | O_CREAT);
  if (!lock_file_) throw_errno("cannot write to the work folder " + folder_);
  lock(F_WRLCK, mutex_byte);
  for (std::uint32_t index = 0; index < files_.size(); ++index) {
    if (!is_current(files_[index])) wanted_.push_back(index);
  }
  if (wanted_.empty()) lock(F_RDLCK, job_byte_);
  lock(F_UNLCK, mutex_byte);
}

WorkFolder::~WorkFolder() {
  for (const auto& [index, temporary] : temporaries_) ::unlink(temporary.c_str());
}

// A file system without locks loses only the protection of one job from another.
void WorkFolder::lock(short type, off_t start) const {
  flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = 1, .l_pid = 0};
  ::fcntl(lock_file_.get(), F_OFD_SETLKW, &range);
}

bool WorkFolder::other_job_runs_here() const {
  const auto is_held = [this](off_t start, off_t length) {
    flock range{
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length, .l_pid = 0};
    return ::fcntl(lock_file_.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  };
  return is_held(1, job_byte_ - 1) || is_held(job_byte_ + 1, 0);
}

bool WorkFolder::is_current(const ProjectFile& file) const {
  const std::string path = folder_ + "/" + file.path;
  if (compare(path, file) != Copy::equal) return false;
  ::chmod(path.c_str(), file.mode | S_IRUSR);
  return true;
}

void WorkFolder::receive(const FileChunk& chunk) {
  if (std::ranges::count(wanted_, chunk.file) == 0)
    throw ProtocolError("a file that was not asked for");
  const ProjectFile& file = files_[chunk.file];
  const std::string path = folder_ + "/" + file.path;
  const auto [entry, is_new] = temporaries_.try_emplace(chunk.file, folder_ + "/.trun-copy-XXXXXX");
  std::string& temporary = entry->second;
  if (is_new) receiving_ = Descriptor(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!receiving_ || !write_all(receiving_.get(), chunk.bytes)) throw_errno("cannot write " + path);
  if (!chunk.bytes.empty()) return;

  ::fchmod(receiving_.get(), file.mode | S_IRUSR);
  if (::close(receiving_.release()) != 0) throw_errno("cannot write " + path);
  if (compare(temporary, file) != Copy::equal) {
    throw UsageError(
        formatted("{} changed while it was being copied; run again", quote(file.path)));
  }
  std::erase(wanted_, chunk.file);
  if (wanted_.empty()) commit();
}

void WorkFolder::commit() {
  lock(F_WRLCK, mutex_byte);  // An error ends the agent's use of this object, and so the lock.
  for (const auto& [index, temporary] : temporaries_) {
    const std::string path = folder_ + "/" + files_[index].path;
    const Copy copy = compare(path, files_[index]);
    if (copy == Copy::different && other_job_runs_here()) {
      throw UsageError(
          formatted("another job is running in {}, so {} cannot be replaced\n"
                    "wait for that job, or launch from a copy of this folder",
                    folder_, quote(files_[index].path)));
    }
    if (copy == Copy::equal) {
      ::unlink(temporary.c_str());
    } else if (!make_folders(path.substr(0, path.rfind('/')), 0700) ||
               std::rename(temporary.c_str(), path.c_str()) != 0) {
      throw_errno("cannot write " + path);
    }
  }
  temporaries_.clear();
  lock(F_RDLCK, job_byte_);
  lock(F_UNLCK, mutex_byte);
}

}  // namespace trun
