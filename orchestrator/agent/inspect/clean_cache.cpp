#include "orchestrator/agent/inspect/clean_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "transport/connect/bootstrap.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

// A younger upload may still be under way.
constexpr Duration upload_age_min = 3600s;

std::set<std::pair<dev_t, ino_t>> running_programs() {
  std::set<std::pair<dev_t, ino_t>> programs;
  for (const std::string& name : list_folder("/proc")) {
    struct stat status{};
    if (::stat(("/proc/" + name + "/exe").c_str(), &status) == 0)
      programs.emplace(status.st_dev, status.st_ino);
  }
  return programs;
}

}  // namespace

CacheCleaned clean_cache(Duration older_than) {
  const auto in_use = running_programs();
  CacheCleaned cleaned;
  for (const std::string& parent : cache_parents_here()) {
    const std::string folder = formatted("{}/.trun-{}", parent, ::getuid());
    struct stat status{};
    if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != ::getuid())
      continue;
    for (const std::string& name : list_folder(folder)) {
      const std::string path = formatted("{}/{}", folder, name);
      const bool is_upload = name.starts_with("upload.");
      if ((!is_upload && !name.starts_with("trun-")) || name == "trun-" + own_build_id() ||
          ::lstat(path.c_str(), &status) != 0)
        continue;
      const Duration age =
          duration_of_seconds(wall_time() - static_cast<double>(status.st_mtim.tv_sec));
      if (age < std::max(older_than, is_upload ? upload_age_min : 0ms) ||
          in_use.contains({status.st_dev, status.st_ino}) || ::unlink(path.c_str()) != 0)
        continue;
      ++cleaned.files;
      cleaned.bytes += static_cast<std::uint64_t>(status.st_size);
    }
  }
  return cleaned;
}

}  // namespace trun
