// The event loop's side of getting a host ready: its files, its Python and its setup command.
#pragma once

#include "orchestrator/agent/staging/setup_command.hpp"
#include "orchestrator/agent/staging/staged_host.hpp"

namespace trun {

/// Answers a Stage. What it has put in place stays locked for as long as it lives.
class Staging {
 public:
  /// What the ranks are started with.
  struct Ready {
    Command command;
    Environment environment;
    std::vector<int> locks;  ///< A voter is to keep these open.
  };

  /// `background` must be stopped before this is destroyed.
  Staging(EventLoop& loop, BackgroundThread& background, Survey survey, StartingPoint start,
          std::shared_ptr<CurrentShipment> current, std::function<void(const FromAgent&)> send);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// After a failure, another Stage may start again. Throws ProtocolError while one is under way.
  void stage(Stage order);
  void receive(const UseSource& source);
  void receive(ContentBlock block) const { links_.launcher.blocks->put(std::move(block)); }

  /// This is absent until the host is ready.
  [[nodiscard]] const std::optional<Ready>& ready() const { return ready_; }

 private:
  void run_setup(Staged staged, const Environment& environment);
  void find_program(Staged staged);
  void finish(Staged staged);

  EventLoop& loop_;
  BackgroundThread& background_;
  Survey survey_;
  StartingPoint start_;
  std::function<void(const FromAgent&)> send_;
  std::string incoming_folder_;
  StagingLinks links_;
  std::shared_ptr<StagedHost> host_;  ///< Only the background thread calls this.
  std::unique_ptr<PeerLink> peer_;
  std::list<PeerLink> holders_;
  std::string detour_;  ///< This says why another host could not serve as the source.
  std::unique_ptr<SetupCommand> setup_;
  std::optional<Ready> ready_;
};

}  // namespace trun
