#include "orchestrator/files/starting_point.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "orchestrator/files/ledger.hpp"
#include "orchestrator/files/store.hpp"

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

std::string note_of_other_code(const Project& project) {
  std::vector<std::string> different;
  for (const ProjectFile& file : project.code) {
    check_stays_inside(file.path);
    if (std::ranges::count(project.files, file.path, &ProjectFile::path) == 0 &&
        compare(project.folder + "/" + file.path, file) == Copy::different) {
      different.push_back(file.path);
    }
  }
  if (different.empty()) return "";
  std::ranges::sort(different);
  return formatted("warning: its own {} from the one here; --sync runs the same code everywhere",
                   printable(list_some(different, 5), 400) +
                       (different.size() == 1 ? " differs" : " each differ"));
}

}  // namespace

StartingPoint choose_starting_point(const Survey& survey, const Environment& environment,
                                    const TellActivity& tell) {
  const Project& project = survey.project;
  StartingPoint start{.folder = project.folder, .command = survey.command};
  if (!survey.workdir.empty()) {
    start.folder = from_home(survey.workdir);
    if (project.sync || project.has_data) start.note = "nothing is synced to a host with a workdir";
    if (can_enter(start.folder)) return start;
    throw UsageError(formatted("the workdir {} is missing or closed; make it, or name another",
                               quote(start.folder)));
  }
  // A setup command should not litter the home folder.
  const bool has_no_folder = !survey.setup.empty() && !can_enter(project.folder);
  start.needs_copy = project.sync || project.has_data || has_no_folder;
  for (const ProjectFile& file : project.files) {
    check_stays_inside(file.path);
    const std::string path = project.folder + "/" + file.path;
    tell("comparing its copy of " + file.path);
    const Copy copy = compare(path, file);
    if (copy == Copy::different && !survey.is_restart && !project.sync && !project.has_data) {
      throw UsageError(
          formatted("its copy of {} differs from the one here", path),
          "--sync runs this folder's files everywhere; --workdir runs each host's own");
    }
    start.needs_copy = start.needs_copy || copy == Copy::absent;
  }
  if (start.needs_copy) {
    check_stays_inside(project.work_folder);
    start.folder = data_folder(environment) + "/projects/" +
                   (project.own_folder.empty() ? project.work_folder : project.own_folder);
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
  } else {
    start.note = note_of_other_code(project);
  }
  return start;
}

}  // namespace trun
