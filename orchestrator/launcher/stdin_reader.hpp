#pragma once

#include <memory>
#include <string>

#include "transport/event_loop.hpp"

namespace trun {

/// Reads the launcher's stdin, no further than it is allowed. It uses a blocking read on a thread,
/// because making the descriptor non-blocking would affect the shell that shares it.
class StdinReader {
 public:
  /// `on_input` runs from the loop; empty bytes mean the end.
  StdinReader(EventLoop& loop, std::function<void(std::string)> on_input);
  StdinReader(const StdinReader&) = delete;
  StdinReader& operator=(const StdinReader&) = delete;
  ~StdinReader();

  void allow(std::size_t bytes);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  bool started_ = false;
};

}  // namespace trun
