#include "orchestrator/files/tree.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "orchestrator/files/digest_cache.hpp"
#include "orchestrator/files/git_view.hpp"
#include "orchestrator/files/ignore_rules.hpp"
#include "orchestrator/files/ledger.hpp"

namespace trun {
namespace {

constexpr std::size_t ignore_file_bytes_max = std::size_t{4} << 20;
constexpr std::size_t largest_shown = 5;

/// Returns the top of the git repository that holds `folder`, or an empty path if there is none.
std::filesystem::path repository_around(std::filesystem::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    std::error_code unreadable;
    if (std::filesystem::exists(folder / ".git", unreadable)) return folder;
  }
  return {};
}

/// Lists the files under a folder that no ignore file excludes, and adds up their sizes.
class Scan {
 public:
  Scan(std::string folder, const std::set<std::string>& left_out)
      : folder_(std::move(folder)), left_out_(left_out) {
    const std::filesystem::path repository = repository_around(folder_);
    if (!repository.empty()) git_ = ask_git(folder_);
    rules_.add(git_.excludes, 0);
    read_outer_rules(repository);
    enter("");
  }

  /// Throws UsageError if the tree is too large to copy, or is a home folder.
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
    throw UsageError(formatted(
        "--sync will not copy {}: {}; its largest entries are\n{}{}", printable(folder_, 1000),
        problem, format_table(rows),
        is_home() ? "run from the project's own folder"
                  : "name what the job does not need in .trunignore, and send data with --copy"));
  }

  std::vector<std::pair<std::string, struct stat>> found;

 private:
  struct Weight {
    std::uint64_t bytes = 0;
    std::uint64_t entries = 0;
  };

  /// Returns whether the folder is the home folder, or holds it.
  [[nodiscard]] bool is_home() const {
    std::error_code missing;
    const std::filesystem::path home = std::filesystem::canonical(home_folder(), missing);
    return folder_ == "/" || (!missing && *home.lexically_relative(folder_).begin() != "..");
  }

  void read_rules(const std::string& folder) {
    for (const char* name : {"/.gitignore", "/.trunignore", "/.trun-pull/ignore"}) {
      if (!is_regular_file(folder + name)) continue;
      const auto text = read_file(folder + name, ignore_file_bytes_max);
      if (!text)
        throw UsageError(formatted("cannot read {}: {}", quote(folder + name), errno_text(errno)));
      rules_.add(*text, path_.size());
      if (contains(name, "trun")) own_rules_.add(*text, path_.size());
    }
  }

  /// Inside a repository, the ignore files of the folders above count too.
  void read_outer_rules(std::filesystem::path outer) {
    const std::filesystem::path folder = folder_;
    if (outer.empty() || outer == folder) return;
    for (const std::filesystem::path& name : folder.lexically_relative(outer)) {
      read_rules(outer);
      outer /= name;
      path_.push_back(name);
      // An ignored folder is outside the repository.
      if (rules_.ignores(path_, true)) rules_ = own_rules_ = {};
    }
    outer_depth_ = path_.size();
  }

  /// Of a folder that git ignores, only the files that it tracks all the same are taken.
  void enter(const std::string& prefix, bool is_ignored = false) {
    const std::string here = folder_ + "/" + prefix;
    if (::access(here.c_str(), R_OK | X_OK) != 0 && !is_home()) {
      throw UsageError(formatted("--sync cannot read {}: {}; name it in .trunignore", quote(here),
                                 errno_text(errno)));
    }
    read_rules(here);
    std::vector<std::string> names = list_folder(here);
    std::ranges::sort(names);
    const Descriptor opened = open_file(here, O_PATH | O_DIRECTORY);
    if (!opened && !names.empty()) throw_errno("--sync cannot read " + quote(here));
    for (const std::string& name : names) {
      struct stat status{};
      // Well past the limit, the scan knows enough to name the largest entries.
      if (entries_ > 3 * tree_entries_max || name == ".git" || is_truns_own(name) ||
          ::fstatat(opened.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
        continue;
      path_.push_back(name);
      const bool is_folder = S_ISDIR(status.st_mode);
      const std::string path = prefix + name;
      const bool matches = is_ignored || rules_.ignores(path_, is_folder);
      const bool is_wanted =
          !matches || (git_.tracked.contains(path) && !own_rules_.ignores(path_, is_folder));
      if ((is_folder || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) && is_wanted &&
          !left_out_.contains(path)) {
        add(path, status);
        if (is_folder) enter(path + "/", matches);
      }
      path_.pop_back();
    }
    rules_.drop_from(path_.size());
    own_rules_.drop_from(path_.size());
  }

  void add(std::string path, const struct stat& status) {
    const auto bytes = static_cast<std::uint64_t>(S_ISREG(status.st_mode) ? status.st_size : 0);
    Weight& top = weights_[path_[outer_depth_]];
    top.bytes += bytes;
    ++top.entries;
    bytes_ += bytes;
    ++entries_;
    if (entries_ <= tree_entries_max) found.emplace_back(std::move(path), status);
  }

  std::string folder_;
  const std::set<std::string>& left_out_;
  GitView git_;
  IgnoreRules rules_;
  IgnoreRules own_rules_;  ///< These are the rules that git does not read.
  std::vector<std::string> path_;
  std::size_t outer_depth_ = 0;
  std::map<std::string, Weight> weights_;
  std::uint64_t bytes_ = 0;
  std::size_t entries_ = 0;
};

}  // namespace

Manifest scan_tree(const Project& project, const std::set<std::string>& left_out) {
  const Scan scan(project.folder, left_out);
  scan.check_size();
  Ledger cache(digest_cache_path(project.work_folder));
  Manifest files;
  files.reserve(scan.found.size());
  for (const auto& [path, status] : scan.found) {
    Ledger::Entry entry = cache.look_at(path, project.folder + "/" + path, status);
    if (S_ISREG(status.st_mode) && entry.digest.empty()) {
      throw UsageError(formatted("--sync cannot read {}: {}; name it in .trunignore", quote(path),
                                 errno_text(errno)));
    }
    files.emplace_back(entry_of(path, status)).digest = entry.digest;
    cache.set(path, std::move(entry));
  }
  cache.save();  // If this fails, the next scan is only slower.
  return files;
}

}  // namespace trun
