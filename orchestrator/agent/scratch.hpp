#pragma once

#include "transport/process.hpp"

namespace trun {

/// A private folder with what ranks need from trun: the binary, the worker library and its Python
/// package. It goes with this object; the keeper removes it if the agent is killed.
class Scratch {
 public:
  /// Throws Error if no folder will take it.
  explicit Scratch(std::string_view job_id);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const std::string& folder() const { return folder_; }
  void add_search_paths(Environment& environment) const;

 private:
  void fill() const;

  std::string folder_;
};

}  // namespace trun
