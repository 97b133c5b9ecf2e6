// The event loop's side of a host's part in keeping checkpoints.
#pragma once

#include <deque>

#include "orchestrator/agent/checkpoints/checkpoint_folder.hpp"
#include "orchestrator/agent/checkpoints/content_routes.hpp"
#include "orchestrator/agent/checkpoints/folder_record.hpp"

namespace trun {

/// The threads on which an agent does what can block. They must be stopped before their users go.
struct AgentThreads {
  explicit AgentThreads(EventLoop& loop)
      : preparing(loop), serving(loop), watching(loop), keeping(loop) {}

  /// Returns false if one is still at work.
  bool stop();

  BackgroundThread preparing;  ///< This surveys the host, and fetches the job's files.
  BackgroundThread serving;    ///< This reads the content that others ask for.
  BackgroundThread watching;   ///< This has the checkpoint folder.
  BackgroundThread keeping;    ///< This fetches and commits generations.
};

class CheckpointKeeper {
 public:
  /// `job_folder` is where ranks run on this host. It answers the order to join.
  CheckpointKeeper(EventLoop& loop, AgentThreads& threads, Survey survey,
                   const Environment& environment, const std::string& job_folder,
                   std::vector<InterfaceAddress> addresses, JoinCheckpoints order,
                   ContentRoutes::Send send);

  /// Each throws ProtocolError unless the host has joined.
  void receive(LookAtFolder order);
  void receive(CaptureFiles order);
  void receive(AnnounceGeneration order);
  void receive(CollectContent order);
  void receive(CommitGeneration order);
  void receive(RestoreFolder order);
  void receive(const Relayed& relayed);
  /// Returns false unless the block is a checkpoint's.
  bool receive(ContentBlock& block) { return routes_ && routes_->receive(block); }

  /// No rank is left, and the threads have stopped.
  void note_end();

 private:
  /// What the threads work on.
  struct Disk;
  /// Does the work, and returns the answer with what the host then has.
  static Holding hold(Disk& disk, std::uint64_t serial, const std::function<void(Holding&)>& work);

  [[nodiscard]] std::shared_ptr<Disk> disk() const;
  void collect_next(std::uint64_t serial, std::deque<ContentSource> sources);

  EventLoop& loop_;
  AgentThreads& threads_;
  Survey survey_;
  ContentRoutes::Send send_;
  std::shared_ptr<Disk> disk_;
  std::optional<ContentRoutes> routes_;
  std::uint64_t collecting_ = 0;
};

}  // namespace trun
