#include "orchestrator/staging/starting_point.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "orchestrator/staging/ledger.hpp"
#include "transport/digest.hpp"
#include "transport/folders.hpp"
#include "transport/process.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

enum class Copy : std::uint8_t { absent, equal, different };

Copy compare(const std::string& path, const ProjectFile& file) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return Copy::absent;
  const bool equal = S_ISREG(status.st_mode) &&
                     static_cast<std::uint64_t>(status.st_size) == file.size &&
                     digest_of_file(path) == file.digest;
  return equal ? Copy::equal : Copy::different;
}

bool can_enter(const std::string& folder) {
  return is_folder(folder) && ::access(folder.c_str(), X_OK) == 0;
}

std::string from_home(const std::string& path) {
  if (path.starts_with('/')) return path;
  if (path == "~" || path.starts_with("~/")) return home_folder() + path.substr(1);
  return home_folder() + "/" + path;
}

/// The program may import or read such files, and their originals may have changed.
std::string note_of_older_copies(const std::string& folder, const Project& project) {
  const Ledger ledger(folder + "/" + ledger_name);
  std::vector<std::string> older;
  for (const auto& [name, entry] : ledger.entries()) {
    if (entry.type == S_IFREG && std::ranges::count(project.files, name, &ProjectFile::path) == 0)
      older.push_back(name);
  }
  if (older.empty()) return "";
  return formatted("without --sync, earlier copies stay as they were: {}",
                   printable(list_some(older, 3)));
}

}  // namespace

StartingPoint choose_starting_point(const Survey& survey) {
  const Project& project = survey.project;
  StartingPoint start{.folder = project.folder, .command = survey.command};
  if (!survey.workdir.empty()) {
    start.folder = from_home(survey.workdir);
    if (project.sync) start.note = "nothing is synced to a host with a workdir";
    if (can_enter(start.folder)) return start;
    throw UsageError(formatted("the workdir {} is missing or closed; make it, or name another",
                               quote(start.folder)));
  }
  start.needs_copy = project.sync;
  for (const ProjectFile& file : project.files) {
    check_stays_inside(file.path);
    const std::string path = project.folder + "/" + file.path;
    const Copy copy = compare(path, file);
    if (copy == Copy::different && !survey.is_restart && !project.sync) {
      throw UsageError(
          formatted("its copy of {} differs from the one here\n"
                    "--sync runs this folder's files everywhere; --workdir runs each host's own",
                    path));
    }
    start.needs_copy = start.needs_copy || copy == Copy::absent;
  }
  if (start.needs_copy) {
    check_stays_inside(project.work_folder);
    if (home_folder().empty() && ::access("/", W_OK) != 0) {
      throw Error(
          exit_status::host,
          "the account has no home folder to copy files to; set HOME there, or use --workdir");
    }
    start.folder = from_home(".local/share/trun/projects/" + project.work_folder);
    if (!project.sync && !survey.is_restart)
      start.note = note_of_older_copies(start.folder, project);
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

void check_stays_inside(const std::string& path) {
  if (std::ranges::any_of(split(path, '/'),
                          [](auto part) { return part.empty() || part == ".."; })) {
    throw ProtocolError(formatted("the path {} leaves its folder", quote(path)));
  }
}

}  // namespace trun
