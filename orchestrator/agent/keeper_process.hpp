// The agent's handle on its keeper.
#pragma once

#include "orchestrator/agent/host_events.hpp"
#include "orchestrator/agent/keeper/keeper_socket.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// Starts a keeper, and turns what it does into events: Reported, KeeperExited and Cleared.
class KeeperProcess {
 public:
  using OnEvent = std::function<void(HostEvent)>;

  /// The keeper inherits the descriptors of `task`, and removes `folders` when it ends. `on_event`
  /// runs from the loop, and may call `close` but not destroy this. Throws Error if no process can
  /// be started.
  KeeperProcess(EventLoop& loop, const KeeperTask& task, const std::vector<std::string>& folders,
                OnEvent on_event);
  KeeperProcess(const KeeperProcess&) = delete;
  KeeperProcess& operator=(const KeeperProcess&) = delete;
  ~KeeperProcess() { close(); }

  /// This comes before any order.
  void assign(const KeeperTask& task);
  void order(const KeeperOrder& order);
  /// Kills the keeper and every other process below the agent. Cleared follows.
  void kill_descendants();
  /// No event comes after this.
  void close();

 private:
  KeeperProcess(EventLoop& loop, const KeeperTask& task, OnEvent on_event,
                std::pair<Descriptor, Descriptor> ends);

  void send(const std::string& message);
  void flush();
  void await_reports();
  void read_reports();
  void kill_until(Instant deadline);
  void tell(HostEvent event);

  EventLoop& loop_;
  OnEvent on_event_;
  KeeperSocket socket_;
  Watcher watcher_;
  Timer kill_timer_;
  pid_t pid_ = -1;
  bool is_closed_ = false;
};

}  // namespace trun
