// An attempt's temporary folder, which holds trun and its library for the ranks.
#pragma once

#include "base/descriptor.hpp"
#include "base/process.hpp"

namespace trun {

/// A private folder with what ranks need from trun: the binary, the worker library and its Python
/// package. It goes with this object; the keeper removes it if the agent is killed.
class Scratch {
 public:
  /// Returns paths that do not exist yet, the best first.
  [[nodiscard]] static std::vector<std::string> choose_paths(std::string_view job_id);

  /// Takes the first of `paths` that it can make. Throws Error if there is none.
  explicit Scratch(const std::vector<std::string>& paths);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const std::string& folder() const { return folder_; }
  void add_search_paths(Environment& environment) const;
  /// Makes Python load trun's sitecustomize. Call it before `add_search_paths`. Ranks run in
  /// `folder`.
  void add_python_hook(Environment& environment, const std::string& folder) const;

 private:
  void fill() const;

  std::string folder_;
  Descriptor lock_;
};

}  // namespace trun
