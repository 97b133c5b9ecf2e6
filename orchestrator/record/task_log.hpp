// Picks one task's output from the transcripts of a pool's workers.
#pragma once

#include <map>
#include <optional>

#include "transport/protocol/agent/output.hpp"

namespace trun {

/// Prints what a task of `trun pool --tasks` printed, with a note as each attempt begins and ends.
class TaskLog {
 public:
  explicit TaskLog(std::uint64_t task);

  /// Takes the next bytes of a worker's stdout. Throws Error if it cannot print.
  void add(Rank worker, std::string_view bytes);

  [[nodiscard]] bool has_begun() const { return has_begun_; }
  /// Tells whether the task has ended in a way that earns it no other attempt.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  void print(std::string_view entry);

  std::string name_;
  std::map<Rank, std::string> unfinished_lines_;
  bool has_begun_ = false;
  bool has_ended_ = false;
};

}  // namespace trun
