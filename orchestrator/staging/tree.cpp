#include "orchestrator/staging/tree.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "orchestrator/staging/ignore_rules.hpp"
#include "orchestrator/staging/ledger.hpp"
#include "transport/descriptor.hpp"
#include "transport/folders.hpp"
#include "transport/process.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr std::size_t ignore_file_bytes_max = std::size_t{4} << 20;
constexpr std::size_t largest_shown = 5;

class Scan {
 public:
  explicit Scan(std::string folder) : folder_(std::move(folder)) {
    read_outer_rules();
    enter("");
  }

  /// Throws UsageError.
  void check_size() const {
    std::string problem;
    if (bytes_ > tree_bytes_max)
      problem = "it is over the limit of " + format_bytes(tree_bytes_max);
    if (entries_ > tree_entries_max)
      problem = formatted("it is over the limit of {} files and folders", tree_entries_max);
    if (is_home()) problem = "it is a home folder, or holds one";
    if (problem.empty()) return;
    std::vector<std::pair<std::string, Weight>> tops(weights_.begin(), weights_.end());
    std::ranges::sort(tops, std::greater(), [this](const auto& top) {
      return entries_ > tree_entries_max ? top.second.entries : top.second.bytes;
    });
    std::vector<std::vector<std::string>> rows;
    for (const auto& [name, weight] : std::span(tops).first(std::min(tops.size(), largest_shown))) {
      rows.push_back(
          {"", printable(name), format_bytes(weight.bytes), count_of(weight.entries, "file")});
    }
    throw UsageError(formatted("--sync will not copy {}: {}; its largest entries are\n{}{}",
                               printable(folder_, 1000), problem, format_table(rows),
                               is_home() ? "run from the project's own folder"
                                         : "name what the job does not need in .trunignore"));
  }

  std::vector<std::pair<std::string, struct stat>> found;

 private:
  struct Weight {
    std::uint64_t bytes = 0;
    std::uint64_t entries = 0;
  };

  [[nodiscard]] bool is_home() const {
    std::array<char, PATH_MAX> home{};
    return folder_ == "/" || (::realpath(home_folder().c_str(), home.data()) != nullptr &&
                              (std::string(home.data()) + "/").starts_with(folder_ + "/"));
  }

  void read_rules(const std::string& folder) {
    for (const char* name : {"/.gitignore", "/.trunignore"}) {
      if (!is_regular_file(folder + name)) continue;
      const auto text = read_file(folder + name, ignore_file_bytes_max);
      if (!text)
        throw UsageError(formatted("cannot read {}: {}", quote(folder + name), errno_text(errno)));
      rules_.add(*text, path_.size());
    }
  }

  /// Inside a repository, the ignore files of the folders above count too.
  void read_outer_rules() {
    std::string top = folder_;
    while (!top.empty() && ::access((top + "/.git").c_str(), F_OK) != 0) top.erase(top.rfind('/'));
    while (!top.empty() && top != folder_) {
      read_rules(top);
      top += "/" + path_.emplace_back(
                       split(std::string_view(folder_).substr(top.size() + 1), '/').front());
      if (rules_.ignores(path_, true)) rules_ = {};  // It is no part of that repository.
    }
    outer_depth_ = path_.size();
  }

  void enter(const std::string& prefix) {
    const std::string here = folder_ + "/" + prefix;
    if (::access(here.c_str(), R_OK | X_OK) != 0 && !is_home()) {
      throw UsageError(formatted("--sync cannot read {}: {}; name it in .trunignore", quote(here),
                                 errno_text(errno)));
    }
    read_rules(here);
    std::vector<std::string> names = list_folder(here);
    std::ranges::sort(names);
    for (const std::string& name : names) {
      struct stat status{};
      // Well past the limit, enough is known to say what is large.
      if (entries_ > 3 * tree_entries_max || name == ".git" || name.starts_with(".trun-") ||
          ::lstat((here + name).c_str(), &status) != 0)
        continue;
      path_.push_back(name);
      const bool is_folder = S_ISDIR(status.st_mode);
      if ((is_folder || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) &&
          !rules_.ignores(path_, is_folder)) {
        add(prefix + name, status);
        if (is_folder) enter(prefix + name + "/");
      }
      path_.pop_back();
    }
    rules_.drop_from(path_.size());
  }

  void add(std::string path, const struct stat& status) {
    const auto bytes = static_cast<std::uint64_t>(S_ISREG(status.st_mode) ? status.st_size : 0);
    Weight& top = weights_[path_[outer_depth_]];
    top.bytes += bytes;
    ++top.entries;
    bytes_ += bytes;
    if (++entries_ <= tree_entries_max) found.emplace_back(std::move(path), status);
  }

  std::string folder_;
  IgnoreRules rules_;
  std::vector<std::string> path_;
  std::size_t outer_depth_ = 0;
  std::map<std::string, Weight> weights_;
  std::uint64_t bytes_ = 0;
  std::size_t entries_ = 0;
};

std::string cache_folder() {
  const std::string cache = environment_value("XDG_CACHE_HOME");
  return (cache.starts_with('/') ? cache : home_folder() + "/.cache") + "/trun/digests";
}

}  // namespace

std::vector<ProjectFile> scan_tree(const Project& project) {
  const Scan scan(project.folder);
  scan.check_size();
  Ledger cache(cache_folder() + "/" + project.work_folder);
  std::vector<ProjectFile> files;
  files.reserve(scan.found.size());
  for (const auto& [path, status] : scan.found) {
    Ledger::Entry entry = cache.look_at(path, project.folder + "/" + path, status);
    const bool is_file = S_ISREG(status.st_mode);
    if (is_file && entry.digest.empty()) {
      throw UsageError(formatted("--sync cannot read {}: {}; name it in .trunignore", quote(path),
                                 errno_text(errno)));
    }
    files.push_back({path, 0, is_file ? static_cast<std::uint64_t>(status.st_size) : 0,
                     status.st_mode & (S_IFMT | 0777), entry.digest});
    cache.set(path, std::move(entry));
  }
  cache.save();  // Without it, the next scan is only slower.
  for (const ProjectFile& named : project.files) {
    if (std::ranges::count(files, named.path, &ProjectFile::path) == 0) files.push_back(named);
  }
  return files;
}

}  // namespace trun
