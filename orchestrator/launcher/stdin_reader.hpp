// Reads the launcher's stdin as fast as a rank takes it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "transport/io/event_loop.hpp"

namespace trun {

/// Reads the launcher's stdin as fast as the rank's credit allows. It uses a blocking read on a
/// thread, because making the descriptor non-blocking would affect the shell that shares it.
class StdinReader {
 public:
  /// `on_input` runs from the loop; empty bytes mean the end.
  StdinReader(EventLoop& loop, int descriptor, std::function<void(std::string)> on_input);
  StdinReader(const StdinReader&) = delete;
  StdinReader& operator=(const StdinReader&) = delete;
  ~StdinReader();

  /// Begins a new attempt, whose rank goes on with what has not been read yet.
  void withdraw_credit() { credit_ = 0; }
  void allow(std::size_t bytes);

 private:
  struct Shared;

  void advance();

  std::function<void(std::string)> on_input_;
  std::shared_ptr<Shared> shared_;
  std::optional<std::string> chunk_;  ///< This waits to be passed on. An empty one stays.
  std::size_t credit_ = 0;
  bool reading_ = false;
  bool started_ = false;
};

}  // namespace trun
