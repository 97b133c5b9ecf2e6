// Judges what trun check has learnt of the hosts.
#pragma once

#include <algorithm>

#include "transport/protocol/agent/inspect.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// What `trun check` learnt of one host.
struct HostCheck {
  std::string name;
  std::optional<Inspection> found{};  ///< This is absent if the host was not reached.
  std::uint32_t cores = 0;
  double skew_seconds = 0;  ///< The host's clock is this far ahead of ours.
  InterfaceAddress address{};
};

struct Finding {
  bool is_fatal;  ///< If so, a job could not run.
  std::string text;
  std::string remedy;
  std::vector<std::string> hosts{};
};

struct CheckReport {
  std::vector<HostCheck> hosts;
  std::vector<Finding> findings;

  /// Equal findings of several hosts become one.
  void add(const std::string& host, bool is_fatal, const std::string& text,
           const std::string& remedy);
  [[nodiscard]] bool job_could_run() const {
    return std::ranges::none_of(findings, &Finding::is_fatal);
  }
};

/// Adds what is amiss on each host, and what differs between them. No I/O.
void judge_hosts(CheckReport& report);

}  // namespace trun
