// The ports that the ranks of one world call on a host.
#pragma once

#include "base/process.hpp"
#include "orchestrator/agent/servers/pmi_port.hpp"
#include "orchestrator/agent/servers/pmix_port.hpp"
#include "orchestrator/agent/servers/rendezvous_port.hpp"
#include "orchestrator/agent/servers/store_port.hpp"

namespace trun {

/// An ordinary job or a pool is one world, and each role of trun.toml is one. The ports number
/// ranks as the world does, and this class's methods as the job does.
class WorldPorts {
 public:
  using OnAbort = std::function<void(RankAborted)>;
  using Print = std::function<void(Rank, const std::string&)>;

  /// `start` must outlive this. `first_rank` is the job's number for its first rank. `index` is
  /// absent if the job has one world. Throws Error if a port cannot be opened.
  WorldPorts(EventLoop& loop, const std::string& token, const Start& start, Rank first_rank,
             std::optional<std::uint32_t> index, const SendToLauncher& send, OnAbort on_abort);

  [[nodiscard]] const Start& start() const { return start_; }
  [[nodiscard]] std::string rendezvous_address() const { return rendezvous_.address(); }
  [[nodiscard]] Descriptor open_pmi(Rank rank) { return pmi_.open(in_world(rank)); }
  /// Tells whether PyTorch's store for this world is, or may come to be, at HOST:PORT.
  [[nodiscard]] bool may_serve(const std::string& store) const;
  /// Leads Open MPI's ranks to each other, with files under `folder`. `print` gets the messages
  /// that belong on a rank's stderr. Throws Error.
  void open_pmix(const Command& command, const std::string& folder, Variables& environment,
                 const Print& print);
  /// Adds what MPI knows to the news of an exit, and warns if the rank may have run alone.
  void note_exit(RankExited& exited);

  /// Throws ProtocolError for a message that is not for these ports.
  void serve(ToAgent message, const std::map<Rank, pid_t>& running);
  void close();

 private:
  [[nodiscard]] Rank in_world(Rank rank) const { return start_.rank_at(rank - first_rank_); }

  EventLoop& loop_;
  const Start& start_;
  Rank first_rank_;
  std::string token_;
  SendToLauncher send_to_job_;
  SendToLauncher send_;
  OnAbort on_abort_;  ///< This takes ranks as the world numbers them.
  RendezvousPort rendezvous_;
  PmiPort pmi_;
  std::unique_ptr<PmixPort> pmix_;
  std::optional<std::string> open_mpi_program_;
  std::optional<StorePort> store_;
};

}  // namespace trun
