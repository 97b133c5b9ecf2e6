// A host's part of `trun stacks`.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "transport/io/command_stream.hpp"
#include "transport/protocol/agent/inspect.hpp"

namespace trun {

/// Returns each rank's innermost process. A wrapper script only waits, and what it runs is what
/// hangs.
[[nodiscard]] std::map<Rank, pid_t> processes_at_work(std::map<Rank, pid_t> ranks);

/// Reads the main thread's stack of each rank, with the best tool that works on it.
class StackReader {
 public:
  /// `ranks` are as `processes_at_work` gives them, and those in `known` need no tool. `done` runs
  /// once, from the loop, unless this is destroyed first.
  StackReader(EventLoop& loop, const std::map<Rank, pid_t>& ranks,
              const std::map<Rank, std::string>& known, std::optional<Command> py_spy,
              std::optional<Command> gdb, std::function<void(Stacks)> done);

 private:
  enum class Tool : std::uint8_t { py_spy, gdb, none };
  struct Target {
    pid_t pid;
    RankStack stack;
    Tool next = Tool::py_spy;
    std::unique_ptr<Capture> capture{};
  };

  void begin_some();
  void try_next_tool(Target& target);
  void finish();

  EventLoop& loop_;
  std::optional<Command> py_spy_;
  std::optional<Command> gdb_;
  std::vector<Target> targets_;
  std::size_t begun_ = 0;
  std::size_t ended_ = 0;
  Timer timer_;
  std::function<void(Stacks)> done_;
};

}  // namespace trun
