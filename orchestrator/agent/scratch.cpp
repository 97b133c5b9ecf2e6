#include "orchestrator/agent/scratch.hpp"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "transport/bootstrap.hpp"
#include "transport/carried_files.hpp"
#include "transport/error.hpp"
#include "transport/folders.hpp"
#include "transport/own_binary.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

/// Those where a library can be loaded from come first.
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

Scratch::Scratch(std::string_view job_id) {
  std::signal(SIGXFSZ, SIG_IGN);
  // Where no folder has room for the library, a job that does not use it can still run.
  for (const bool whole : {true, false}) {
    for (const std::string& parent : candidate_parents()) {
      folder_ = formatted("{}/.trun-job-{}-XXXXXX", parent, job_id);
      if (::mkdtemp(folder_.data()) == nullptr) continue;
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
  throw Error(exit_status::host, "no folder for temporary files is writable; set TRUN_CACHE_DIR");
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

void Scratch::add_search_paths(Environment& environment) const {
  environment["PATH"] = folder_ + ":" + environment["PATH"];
  for (const char* name : {"PYTHONPATH", "LD_LIBRARY_PATH"}) {
    std::string& path = environment[name];
    path += formatted("{}{}/lib", path.empty() ? "" : ":", folder_);
  }
}

}  // namespace trun
