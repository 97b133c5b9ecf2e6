// Asks ssh for each host's configuration.
#pragma once

#include <deque>
#include <list>

#include "transport/connect/ssh/settings.hpp"
#include "transport/io/command_stream.hpp"

namespace trun {

/// Finds each host's SSH settings by asking `ssh -G`, the only complete reader of the user's
/// configuration. One run serves all hosts when the configuration does not tell them apart.
class SettingsLookup {
 public:
  /// `failure` is ssh's complaint about the configuration, or empty.
  using Done = std::function<void(const SshSettings& settings, const std::string& failure)>;

  SettingsLookup(EventLoop& loop, Duration limit);

  /// The path is empty if this machine has no ssh, and then libssh reads what it can of the
  /// configuration.
  [[nodiscard]] const std::string& ssh_program() const { return ssh_program_; }

  /// `done` runs later, from the loop.
  void find(const SshTarget& target, Done done);

 private:
  struct PendingLookup {
    SshTarget target;
    Done done;
    std::shared_ptr<std::optional<Capture::Result>> answer;
  };

  std::shared_ptr<std::optional<Capture::Result>> ask_ssh(std::vector<std::string> arguments);
  void answer_requests();

  EventLoop& loop_;
  Duration limit_;
  Account account_;
  std::string ssh_program_;
  bool uniform_;
  std::shared_ptr<std::optional<Capture::Result>> defaults_;
  std::shared_ptr<std::optional<Capture::Result>> common_;
  std::list<PendingLookup> requests_;
  std::deque<Capture> captures_;
  Timer timer_;
};

}  // namespace trun
