#pragma once

#include "orchestrator/agent/keeper.hpp"
#include "orchestrator/agent/preparation.hpp"
#include "orchestrator/agent/rendezvous_port.hpp"
#include "orchestrator/agent/scratch.hpp"

namespace trun {

/// A host's ranks as the agent sees them: their keeper, their streams and their rendezvous port.
class RankGroup {
 public:
  /// Starts the ranks and sends Started. `on_gone` runs once all their processes have ended and
  /// their output is sent. Throws Error if nothing could be started.
  RankGroup(EventLoop& loop, const Preparation& preparation, Start start, SendToLauncher send,
            std::function<void(const Finished&)> on_gone);
  RankGroup(const RankGroup&) = delete;
  RankGroup& operator=(const RankGroup&) = delete;

  void order(const KeeperOrder& order);
  void feed(const Input& input);
  [[nodiscard]] OutputReader& output() { return output_; }
  [[nodiscard]] RendezvousPort& rendezvous() { return rendezvous_; }

 private:
  [[nodiscard]] Environment shared_environment(const Preparation& preparation) const;
  void read_reports();
  void handle(const KeeperReport& report);
  void on_keeper_exit(int wait_status);

  Start start_;
  std::string program_;
  SendToLauncher send_;
  std::function<void(const Finished&)> on_gone_;
  Scratch scratch_;
  OutputReader output_;
  std::optional<InputWriter> input_;
  RendezvousPort rendezvous_;
  Descriptor keeper_socket_;
  std::optional<Watcher> keeper_watcher_;
  std::string reports_;
  Started started_;
  Finished finished_;
};

}  // namespace trun
