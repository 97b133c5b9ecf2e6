#pragma once

#include "orchestrator/agent/connections_of.hpp"
#include "orchestrator/agent/keeper.hpp"
#include "orchestrator/agent/pmi_port.hpp"
#include "orchestrator/agent/post_mortem.hpp"
#include "orchestrator/agent/preparation.hpp"
#include "orchestrator/agent/rank_streams.hpp"
#include "orchestrator/agent/rendezvous_port.hpp"
#include "orchestrator/agent/scratch.hpp"
#include "orchestrator/agent/stack_reader.hpp"
#include "orchestrator/agent/store_port.hpp"
#include "orchestrator/agent/usage_meter.hpp"

namespace trun {

/// A host's ranks in one attempt, as the agent sees them: their keeper, their streams and their
/// rendezvous port.
class RankGroup {
 public:
  /// Starts the ranks and sends Started. `on_gone` runs once all their processes have ended and
  /// their output is sent. Throws Error if nothing could be started.
  RankGroup(EventLoop& loop, const Preparation& preparation, Start start, Duration lease,
            SendToLauncher send, std::function<void(const Finished&)> on_gone);
  RankGroup(const RankGroup&) = delete;
  RankGroup& operator=(const RankGroup&) = delete;

  void order(const KeeperOrder& order);
  void drop_output();

  void receive(const Stop& stop) { order({KeeperOrder::Kind::stop, stop.grace}); }
  void receive(const SendSignal& send) { order({KeeperOrder::Kind::signal, {}, send.signal}); }
  void receive(const OutputCredit& credit) { output_.add_credit(credit.stream, credit.bytes); }
  void receive(const Input& input);
  void receive(ReleasePayloads payloads) { rendezvous_.hold(std::move(payloads)); }
  void receive(const Release& release) { rendezvous_.release(release); }
  void receive(const RankAlarm& alarm) { rendezvous_.sound(alarm); }
  void receive(AskStacks ask);
  void receive(AskStoreClients ask) { send_(StoreClients{ranks_connected_to(ask.port, running_)}); }
  void receive(const Respawn& respawn);
  void receive(const KillRank& kill) {
    order({KeeperOrder::Kind::kill, {}, 0, kill.rank - start_.first_rank});
  }
  void receive(const PoolNews& news) { rendezvous_.tell_driver(news); }

 private:
  /// A rank's ends. `in` and `pmi` may be empty.
  struct Streams {
    Descriptor in;
    Descriptor out;
    Descriptor err;
    Descriptor pmi;
  };

  [[nodiscard]] Streams open_streams(Rank rank);
  [[nodiscard]] Command command_of(std::uint32_t local_rank, int generation,
                                   const Environment& shared, const Streams& streams) const;
  [[nodiscard]] Environment shared_environment() const;
  [[nodiscard]] std::string error_file(std::uint32_t local_rank) const;
  void report_exit(const KeeperReport& report);
  void read_reports();
  void handle(const KeeperReport& report);
  void on_keeper_exit(int wait_status);

  EventLoop& loop_;
  const Preparation& preparation_;
  Start start_;
  std::string token_;  ///< Of this attempt alone.
  SendToLauncher send_;
  std::function<void(const Finished&)> on_gone_;
  Scratch scratch_;
  OutputReader output_;
  std::optional<InputWriter> input_;
  RendezvousPort rendezvous_;
  PmiPort pmi_;
  std::optional<StorePort> store_;
  std::vector<std::vector<std::uint32_t>> cpus_;  ///< By local rank.
  Descriptor keeper_socket_;
  std::optional<Watcher> keeper_watcher_;
  std::string reports_;
  Started started_;
  std::map<Rank, pid_t> running_;
  OomWatch oom_;
  std::optional<UsageMeter> meter_;
  std::unique_ptr<StackReader> stack_reader_;
  Finished finished_;
};

}  // namespace trun
