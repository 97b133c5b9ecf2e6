#include "orchestrator/agent/ranks/scratch.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/carried_files.hpp"
#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"
#include "transport/connect/bootstrap.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

/// Folders from which a library can be loaded come first.
std::vector<std::string> candidate_parents() {
  std::vector<std::string> parents = cache_parents_here();
  // A colon would split the folder's name in a search path.
  std::erase_if(parents, [](const std::string& parent) { return contains(parent, ":"); });
  std::ranges::stable_partition(parents, [](const std::string& parent) {
    struct statvfs system{};
    return ::statvfs(parent.c_str(), &system) == 0 && (system.f_flag & ST_NOEXEC) == 0;
  });
  return parents;
}

}  // namespace

std::vector<std::string> Scratch::choose_paths(std::string_view job_id) {
  std::vector<std::string> paths = candidate_parents();
  for (std::string& path : paths) path += formatted("/.trun-job-{}-{}", job_id, random_hex(4));
  return paths;
}

Scratch::Scratch(const std::vector<std::string>& paths) {
  std::signal(SIGXFSZ, SIG_IGN);
  // Where no folder has room for the library, a job that does not use it can still run.
  for (const bool whole : {true, false}) {
    for (const std::string& path : paths) {
      if (::mkdir(path.c_str(), 0700) != 0) continue;
      folder_ = path;
      // systemd-tmpfiles spares a folder that is locked, however old it is.
      lock_ = open_file(path, O_RDONLY | O_DIRECTORY);
      ::flock(lock_.get(), LOCK_SH | LOCK_NB);
      try {
        if (::symlink(own_binary_path().c_str(), (folder_ + "/trun").c_str()) != 0)
          throw_errno(folder_);
        if (whole) fill();
        return;
      } catch (const Error&) {
        remove_tree(folder_);
      }
    }
  }
  throw Error(ErrorCode::system, "no folder for temporary files is writable; set TRUN_CACHE_DIR");
}

Scratch::~Scratch() { remove_tree(folder_); }

void Scratch::fill() const {
  constexpr std::string_view prefix = "runtime";
  for (const CarriedFile& file : carried_files()) {
    if (std::string_view(file.name).starts_with(prefix)) {
      file.write_to(folder_ + &file.name[prefix.size()], 0700);
    }
  }
}

void Scratch::add_python_hook(Environment& environment, const std::string& folder) const {
  const auto has_its_own = [&](std::string_view entry) {
    const std::string stem =
        formatted("{}/{}/sitecustomize", entry.starts_with('/') ? "" : folder, entry);
    return is_regular_file(stem + ".py") || is_folder(stem);
  };
  // The user's folders stay first, unless one would hide the hook. The hook then runs that one.
  std::string& path = environment["PYTHONPATH"];
  const std::string hook = folder_ + "/trun-hook";
  if (path.empty() || std::ranges::any_of(split(path, ':'), has_its_own)) {
    path = path.empty() ? hook : formatted("{}:{}", hook, path);
  } else {
    path += ":" + hook;
  }
}

void Scratch::add_search_paths(Environment& environment) const {
  environment["PATH"] = folder_ + ":" + environment["PATH"];
  for (const char* name : {"PYTHONPATH", "LD_LIBRARY_PATH"}) {
    std::string& path = environment[name];
    path += formatted("{}{}/lib", path.empty() ? "" : ":", folder_);
  }
}

}  // namespace trun
