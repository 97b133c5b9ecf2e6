#pragma once

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/job/status.hpp"

namespace trun {

/// What the parts of the job's state machine share.
struct Context {
  const JobSpec& spec;
  Instant now{};
  Actions actions{};
  JobStatus status{};
  std::uint64_t revision = 0;  ///< Grows whenever `status` changes.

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
