// A host's part of `trun check`.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "orchestrator/agent/ranks/scratch.hpp"
#include "transport/io/command_stream.hpp"
#include "transport/protocol/agent/inspect.hpp"

namespace trun {

/// Gathers what the host has, and runs the tools that tell about its GPUs, NCCL and Python.
class Inspector {
 public:
  /// `environment` is what the ranks would get. `done` runs once, unless this is destroyed first.
  Inspector(EventLoop& loop, Environment environment, std::function<void(Inspection)> done);

 private:
  void ask(std::vector<std::string> command, const std::function<void(const std::string&)>& take);
  void read_gpus(const std::string& output);
  void read_gpu_users(const std::string& output);
  void one_done();

  EventLoop& loop_;
  Environment environment_;
  std::function<void(Inspection)> done_;
  Inspection found_;
  Scratch scratch_{Scratch::choose_paths("check")};
  std::map<std::string, std::size_t> gpus_by_uuid_;
  std::deque<Capture> captures_;
  std::size_t awaited_ = 1;
};

}  // namespace trun
