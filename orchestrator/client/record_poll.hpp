// One look at what the hosts know of some submitted jobs.
#pragma once

#include "orchestrator/client/host_calls.hpp"
#include "orchestrator/record/record.hpp"

namespace trun {

/// What the hosts have said of one job.
struct JobNews {
  std::vector<HostIndex> hosts{};  ///< The one that was last known as the head comes first.
  std::uint32_t first_attempt = 0;
  std::map<HostIndex, RecordCopy> copies{};

  [[nodiscard]] std::optional<HostIndex> head() const;
};

/// Asks the likely heads, and the other hosts only if those do not settle it. Once some host has
/// answered, it waits only briefly for the rest.
void poll_hosts(HostCalls& calls, std::map<std::string, JobNews>& jobs, Duration patience);

/// Stores the newest of the copies, and returns the record as it then is. Throws Error.
[[nodiscard]] Record take_news(const std::string& job, const JobNews& news);

}  // namespace trun
