// Asks git what the .gitignore files alone do not tell about a folder.
#pragma once

#include <set>
#include <string>

namespace trun {

/// Both are empty if git is missing, or refuses the repository.
struct GitView {
  /// These paths run from the folder, and include the folders above each file.
  std::set<std::string, std::less<>> tracked;
  std::string excludes;  ///< These are the user's own patterns, and then the repository's.
};

[[nodiscard]] GitView ask_git(const std::string& folder);

}  // namespace trun
