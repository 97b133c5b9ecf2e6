// What a launcher needs of its voter, when it is the head of a submitted job.
#pragma once

#include <set>

#include "orchestrator/record/record.hpp"
#include "transport/connect/dialer.hpp"

namespace trun {

class HeadLink {
 public:
  /// These are called from the loop.
  struct Handlers {
    std::function<void(std::uint64_t serial)> on_committed;
    Callback on_stop;
    std::function<void(std::set<HostIndex>)> on_silent_hosts;
  };

  HeadLink() = default;
  HeadLink(const HeadLink&) = delete;
  HeadLink& operator=(const HeadLink&) = delete;
  virtual ~HeadLink() = default;

  /// The link uses the loop until `detach`.
  virtual void attach(EventLoop& loop, Handlers handlers) = 0;
  virtual void detach() = 0;

  /// Has the voters keep the record. It counts once `on_committed` has got the serial returned.
  virtual std::uint64_t publish(const Record& record, const std::optional<Plan>& usual) = 0;
  /// Gets an agent from a host's voter.
  virtual void dial(HostIndex host, Dialer::Done done) = 0;
  /// Adds the hosts that have joined to the job's list. Returns false if there are none.
  virtual bool add_new_hosts() = 0;
};

}  // namespace trun
