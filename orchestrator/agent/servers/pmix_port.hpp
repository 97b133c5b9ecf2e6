// The port on loopback at which Open MPI's ranks speak PMIx.
#pragma once

#include <set>

#include "orchestrator/agent/pmix/messages.hpp"
#include "orchestrator/agent/servers/rendezvous_port.hpp"
#include "transport/io/loop_listener.hpp"

namespace trun {

/// Admits the callers that know the world's secret name, and hands them to the PMIx helper. The
/// first one starts the helper, so a job without Open MPI costs only the port. Fences go through
/// the rendezvous.
class PmixPort {
 public:
  struct Hooks {
    std::function<void(RankAborted)> on_abort;
    std::function<void(std::string)> warn;
    std::function<void(Rank, const std::string&)> print;  ///< This adds to the rank's stderr.
  };

  /// `start` and `rendezvous` must outlive this. Throws Error if no port can be opened.
  PmixPort(EventLoop& loop, const std::string& token, const Start& start,
           RendezvousPort& rendezvous, Hooks hooks);
  PmixPort(const PmixPort&) = delete;
  PmixPort& operator=(const PmixPort&) = delete;
  ~PmixPort() { close(); }

  /// Adds the variables that lead here. The helper will keep its files under `folder`.
  void announce(Variables& environment, const std::string& folder);
  /// Lets the helper end, which it does by itself. No hook runs after this.
  void close();

  [[nodiscard]] bool has_joined(Rank rank) const { return joined_.contains(rank); }
  /// Tells whether the rank is between its init and its finalize.
  [[nodiscard]] bool is_open(Rank rank) const { return open_.contains(rank); }

 private:
  struct Caller {
    Descriptor socket;
    std::optional<Watcher> watcher{};
  };

  void add_caller(Descriptor socket);
  void judge(CallerId caller);
  void start_helper();
  void pass_callers();
  void receive(pmix::FromHelper message);
  void note_joined(Rank rank);
  void fence(std::string data);
  void call(Rank rank, Call call, std::function<void(const SharedBytes&)> done);
  void tell(const pmix::ToHelper& message);
  void fail(const std::string& reason);

  EventLoop& loop_;
  const Start& start_;
  RendezvousPort& rendezvous_;
  Hooks hooks_;
  pmix::World world_;
  LoopListener listener_;
  std::map<CallerId, Caller> pending_;
  std::vector<Descriptor> admitted_;  ///< These wait for the helper to be ready.
  bool has_started_ = false;
  bool is_ready_ = false;
  pid_t helper_pid_ = -1;
  std::optional<Channel> helper_;
  Descriptor helper_callers_;
  std::optional<Watcher> helper_callers_watcher_;
  Descriptor helper_errors_;
  std::set<Rank> joined_;
  std::set<Rank> open_;
  std::set<std::string> refusals_told_;
};

}  // namespace trun
