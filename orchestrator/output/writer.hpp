// Writes the ranks' output without blocking the event loop.
#pragma once

#include <functional>
#include <memory>

#include "orchestrator/output/line_assembler.hpp"
#include "orchestrator/output/log_files.hpp"
#include "transport/protocol/agent/common.hpp"

namespace trun {

/// A thread that saves output and writes it to one descriptor, so that a slow reader or disk never
/// blocks the event loop. Its queue is bounded by the credit that the hosts were given.
class Writer {
 public:
  /// These are called on the writer's thread.
  struct Hooks {
    std::function<void(HostIndex, OutputCredit)> on_written;
    std::function<void(int error)> on_write_failure;
    std::function<void(const std::string&)> on_log_failure;
  };

  Writer(int descriptor, Hooks hooks);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  /// Saves what is still queued, without waiting for a thread that is stuck in a write.
  ~Writer();

  /// Says where later output is to be saved.
  void save_in(LogPlace logs, LogPlace copies);
  void print(HostIndex host, Output output);
  /// Runs `step` on the writer's thread, in order with the output.
  void edit(std::function<void(LineAssembler&)> step);
  /// Calls `done`, on the writer's thread, when everything before it is written.
  void when_written(std::function<void()> done);

  /// Grows for as long as the reader takes bytes.
  [[nodiscard]] std::uint64_t progress() const;

 private:
  class Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace trun
