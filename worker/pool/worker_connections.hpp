// The sockets of a pool's driver.
#pragma once

#include <poll.h>

#include <list>
#include <span>

#include "transport/io/poll_listener.hpp"
#include "worker/pool/parcel_socket.hpp"
#include "worker/pool/scheduler.hpp"
#include "worker/pool/shared_relay.hpp"

namespace trun::pool {

/// The driver's port and its connections to workers. Only the two calls that take the scheduler
/// touch it, so all reading and writing can happen outside its lock.
class WorkerConnections {
 public:
  /// Throws Error if it cannot listen.
  WorkerConnections(Address address, std::size_t workers);

  /// The address has the port that the kernel chose, if any port was asked for.
  [[nodiscard]] const Address& address() const { return address_; }

  /// Sleeps until a connection or one of `others` needs attention, and reads what has come.
  /// The `revents` of `others` are filled in.
  void wait(std::span<pollfd> others, Duration patience);
  /// Reads what a worker sent before it ended.
  void read_from(WorkerIndex worker);

  /// Hands over what was read. Returns whether a connection was lost.
  bool deliver(Scheduler& scheduler, Instant now);
  void admit_callers(Scheduler& scheduler, Instant now);

  /// Call this once, before anything is sent. `hosts` has the host of each worker.
  void set_hosts(std::vector<std::string> hosts) { relay_ = SharedRelay(std::move(hosts)); }
  void send(const Send& order);
  void hang_up(WorkerIndex worker);
  void flush();
  void close();

 private:
  struct Connection {
    ParcelSocket socket;
    std::vector<Parcel> parcels{};
    bool is_open = true;
    bool shares_memory = false;
    void read() { is_open = is_open && socket.receive(parcels); }
  };
  struct Caller {
    explicit Caller(Descriptor socket) : connection{ParcelSocket(std::move(socket))} {}
    [[nodiscard]] int descriptor() const { return connection.socket.descriptor(); }
    Connection connection;
    Hello hello{};
  };

  /// Returns true once the caller has shown the token, or is to be dropped.
  [[nodiscard]] bool read_hello(Caller& caller);
  void queue(std::span<const Send> sends);

  SharedRelay relay_{{}};
  Address address_;
  PollListener<Caller> listener_;
  /// These callers have shown the token, and wait for the scheduler to admit them.
  std::list<Caller> authenticated_;
  std::vector<std::optional<Connection>> connections_;
};

}  // namespace trun::pool
