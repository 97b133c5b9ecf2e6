#pragma once

#include <string>
#include <vector>

namespace trun::loader {

/// The patterns that `{a,b}` and `{08..12}` stand for. Throws Fault past the limit on files.
[[nodiscard]] std::vector<std::string> expand_braces(const std::string& pattern);

/// What one rank was asked to read, tidied: braces are expanded, and a folder is its files.
class Patterns {
 public:
  explicit Patterns(const std::vector<std::string>& given);

  struct Entry {
    std::string given;
    std::string pattern;
  };
  [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }
  /// The folder that all of them start with, and its slash.
  [[nodiscard]] const std::string& root() const { return root_; }

 private:
  std::vector<Entry> entries_;
  std::string root_;
};

/// All but folders, by the shell's rules and `**`. A name that exists is itself, whatever it holds.
/// Throws Fault for a folder that cannot be listed.
[[nodiscard]] std::vector<std::string> find_matches(const std::string& pattern);

}  // namespace trun::loader
