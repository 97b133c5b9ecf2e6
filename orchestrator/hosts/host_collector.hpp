// Gathers the entries of a host list, whatever its format.
#pragma once

#include <map>
#include <utility>

#include "orchestrator/hosts/host_pattern.hpp"

namespace trun {

/// Gathers the hosts of a list in any format, applying the rules for repeats and the limits.
/// Throws UsageError without a location.
class HostCollector {
 public:
  /// Adds the hosts of `a:4,b`. A bare name that repeats gains a slot each time.
  void add_list(std::string_view list, const Host& defaults, const std::string& origin);

  /// Adds hosts that have settings of their own, and so may not repeat.
  /// `settings.is_local` says whether `localhost` among them may do without SSH.
  void add_described(const HostPattern& pattern, const Host& settings, const std::string& origin);

  /// Adds a line of another launcher's host file, where a name without a count may repeat.
  void add_line(const HostPattern& pattern, Host settings, const std::string& origin);

  [[nodiscard]] std::vector<Host> take() { return std::move(hosts_); }

 private:
  struct Seen {
    std::size_t index;
    std::string origin;
    std::uint32_t bare_mentions;
  };
  void add(const HostPattern& pattern, const Host& settings, const std::string& origin, bool bare);

  std::vector<Host> hosts_;
  std::map<std::pair<MachineKey, std::string>, Seen> seen_;  ///< By machine and user.
  std::size_t settings_bytes_ = 0;
  std::size_t mentions_ = 0;
};

}  // namespace trun
