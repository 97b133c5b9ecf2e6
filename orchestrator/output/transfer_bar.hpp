// Shows how far a long transfer has come.
#pragma once

#include <deque>
#include <string>

#include "transport/protocol/agent/files.hpp"

namespace trun {

/// Turns counts into a text like "[###-------] 300 MiB of 1 GiB, 11 MiB/s, 1m6s left".
class TransferBar {
 public:
  [[nodiscard]] std::string draw(const StageProgress& progress, Instant now);

 private:
  std::deque<std::pair<Instant, StageProgress>> samples_;
};

/// Keeps a bar on stderr, if that is a terminal, while no job's console is open. Work that is over
/// in a moment shows nothing.
class TerminalBar {
 public:
  explicit TerminalBar(std::string title, bool is_wanted = true);
  TerminalBar(const TerminalBar&) = delete;
  TerminalBar& operator=(const TerminalBar&) = delete;
  ~TerminalBar();

  void show(const StageProgress& progress);

 private:
  std::string title_;
  Instant due_;
  TransferBar bar_;
  bool is_shown_ = false;
};

}  // namespace trun
