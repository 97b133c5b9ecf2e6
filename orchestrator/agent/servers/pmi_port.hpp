// The sockets on which MPICH's ranks speak PMI.
#pragma once

#include <functional>
#include <map>

#include "orchestrator/agent/servers/rendezvous_port.hpp"
#include "orchestrator/rendezvous/pmi.hpp"

namespace trun {

/// A socket for each rank, on which MPICH finds its peers. Its barriers go through the rendezvous.
class PmiPort {
 public:
  /// `rendezvous` must outlive this.
  PmiPort(EventLoop& loop, const Start& start, RendezvousPort& rendezvous,
          std::function<void(Rank, int code)> on_abort);

  /// Returns the rank's end.
  [[nodiscard]] Descriptor open(Rank rank);
  [[nodiscard]] bool is_open(Rank rank) const { return pmi_.is_open(rank); }
  void close() { sockets_.clear(); }

 private:
  struct RankSocket {
    Descriptor socket;
    std::optional<Watcher> watcher{};
    std::string unread{};
    bool has_met = false;
  };

  void read(Rank rank);
  void serve(Rank rank, std::string_view request);
  void say(Rank rank, const std::string& line);

  EventLoop& loop_;
  std::uint32_t world_size_;
  RendezvousPort& rendezvous_;
  std::function<void(Rank, int)> on_abort_;
  Pmi pmi_;
  std::map<Rank, RankSocket> sockets_;
  SharedBytes last_learnt_;
};

}  // namespace trun
