#pragma once

#include <deque>
#include <functional>
#include <map>

#include "orchestrator/agent/scratch.hpp"
#include "transport/agent_messages.hpp"
#include "transport/command_stream.hpp"

namespace trun {

/// A host's answer to `trun check`.
class Inspector {
 public:
  /// `environment` is the ranks'. `done` runs once, unless this is destroyed first.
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
  Scratch scratch_{"check"};
  std::map<std::string, std::size_t> gpus_by_uuid_;
  std::deque<Capture> captures_;
  std::size_t awaited_ = 1;
};

}  // namespace trun
