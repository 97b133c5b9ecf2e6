// What the parts of the job's state machine share.
#pragma once

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"

namespace trun {

/// A time in which the launcher did not run, and which was long enough to cost hosts their leases.
struct Absence {
  Instant ended;
  Duration length;
};

struct Context {
  const JobSpec& spec;
  Instant now{};
  Actions actions{};
  JobStatus status{};
  std::uint64_t revision = 0;  ///< This grows whenever `status` changes.
  std::optional<Absence> absence{};
  WallTime began = 0;
  double calendar_offset = 0;  ///< This turns `now` into a WallTime.

  [[nodiscard]] WallTime calendar_time() const {
    return calendar_offset + std::chrono::duration<double>(now.time_since_epoch()).count();
  }
  void say(Tone tone, std::string text) {
    actions.emplace_back(action::Say{tone, std::move(text)});
  }
  void send(std::vector<HostIndex> hosts, ToAgent message) {
    actions.emplace_back(action::Send{std::move(hosts), std::move(message)});
  }
  [[nodiscard]] const std::string& name_of(HostIndex host) const {
    return spec.host_list.hosts[host].name;
  }
};

}  // namespace trun
