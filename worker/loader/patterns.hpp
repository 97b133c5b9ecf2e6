// Expands the file patterns that a loader is given.
#pragma once

#include <string>
#include <vector>

namespace trun::loader {

/// Returns the patterns that `{a,b}` and `{08..12}` stand for. Throws Error past the limit on
/// files.
[[nodiscard]] std::vector<std::string> expand_braces(const std::string& pattern);

/// What one rank was asked to read, tidied: braces are expanded, and a folder is its files.
class Patterns {
 public:
  explicit Patterns(const std::vector<std::string>& given);

  struct Entry {
    std::string given;
    std::string pattern;
    bool is_folder = false;
  };
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// Returns the folder that all of them start with, and its slash.
  [[nodiscard]] const std::string& root() const { return root_; }

 private:
  std::vector<Entry> entries_;
  std::string root_;
};

/// Returns all matches but folders, by the shell's rules and `**`. A name that exists matches only
/// itself, whatever characters it holds. Throws Error for a folder that cannot be listed.
[[nodiscard]] std::vector<std::string> find_matches(const std::string& pattern);
/// Does the same, but a folder of Parquet stands for the files that pyarrow would read: those at
/// any depth, less the names that begin with a dot or an underscore.
[[nodiscard]] std::vector<std::string> find_matches(const Patterns::Entry& entry);

}  // namespace trun::loader
