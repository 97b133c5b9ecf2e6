// The patterns of .gitignore and .trunignore.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trun {

/// The patterns of .gitignore files, with git's meaning. A later one overrides an earlier.
class IgnoreRules {
 public:
  /// `depth` is the number of folders between the top and the file that holds `text`.
  void add(std::string_view text, std::size_t depth);
  /// Forgets the rules of a folder that the scan has left.
  void drop_from(std::size_t depth);
  /// `path` runs from the top. The caller does not enter an ignored folder.
  [[nodiscard]] bool ignores(std::span<const std::string> path, bool is_folder) const;

 private:
  struct Rule {
    std::vector<std::string> parts;
    std::size_t depth;
    bool negated;
    bool only_folders;
  };

  std::vector<Rule> rules_;
};

}  // namespace trun
