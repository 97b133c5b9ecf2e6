#pragma once

#include <poll.h>

#include <list>
#include <span>

#include "worker/pool/link.hpp"
#include "worker/pool/scheduler.hpp"

namespace trun::pool {

/// The driver's port and its connections to workers. Only the two calls that take the scheduler
/// touch it, so all reading and writing can happen outside its lock.
class Switchboard {
 public:
  /// Throws Error if it cannot listen.
  Switchboard(Address address, std::size_t workers);

  /// With the port that it got, if it asked for any.
  [[nodiscard]] const Address& address() const { return address_; }

  /// Sleeps until a connection or one of `others` needs attention, and reads what has come.
  /// The `revents` of `others` are filled in.
  void wait(std::span<pollfd> others, Duration patience);
  /// Reads the last words of a worker that is known to have ended.
  void read_from(WorkerIndex worker);

  /// Hands over what was read. Returns whether a connection was lost.
  bool deliver(Scheduler& scheduler, Instant now);
  void admit_callers(Scheduler& scheduler, Instant now);

  void send(const Send& order);
  void hang_up(WorkerIndex worker);
  void flush();
  void close();

 private:
  struct Line {
    Link link;
    std::vector<Parcel> parcels{};
    bool is_open = true;
    void read() { is_open = is_open && link.receive(parcels); }
  };
  struct Caller {
    Line line;
    Instant deadline;
    std::optional<Hello> hello{};  ///< Once it has shown the token.
  };

  void accept_callers();
  /// Whether it may stay.
  [[nodiscard]] bool hear_caller(Caller& caller) const;

  Address address_;
  Descriptor listener_;
  Instant accept_again_{};
  std::list<Caller> callers_;
  std::vector<std::optional<Line>> lines_;
};

}  // namespace trun::pool
