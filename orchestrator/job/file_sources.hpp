// Decides from whom each host gets a shipment, so that it leaves the launch machine only once.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "transport/protocol/agent/files.hpp"

namespace trun {

/// Hosts form a chain in the order in which they ask, and each passes content on as it arrives. So
/// every link is used once in each direction. A host whose source fails turns to the launcher.
class FileSources {
 public:
  /// The host has all of the job's files.
  void add_complete(HostIndex host) { complete_.push_back(host); }
  void ask(HostIndex host, std::string shipment) { asked_.emplace_back(host, std::move(shipment)); }
  [[nodiscard]] bool is_asked() const { return !asked_.empty(); }

  /// Answers those that have asked. `ports` has the hosts that others can reach.
  [[nodiscard]] std::vector<std::pair<HostIndex, UseSource>> answer(
      const std::map<HostIndex, UseSource>& ports);

 private:
  std::vector<HostIndex> complete_;
  std::vector<std::pair<HostIndex, std::string>> asked_;
  std::map<std::string, std::vector<HostIndex>> chains_;
};

}  // namespace trun
