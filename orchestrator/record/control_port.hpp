// How other trun commands reach a running job's launcher: an abstract Unix socket, which is gone
// with its process, and on which each end checks that the other is the same user. A request is one
// word and its answer is text, so that different versions of trun get along.

#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>

#include "base/descriptor.hpp"
#include "orchestrator/record/record.hpp"
#include "transport/io/loop_listener.hpp"
#include "transport/protocol/channel.hpp"

namespace trun {

namespace control {
inline constexpr std::string_view stop = "stop";
inline constexpr std::string_view stacks = "stacks";
inline constexpr std::string_view ranks = "ranks";  ///< The answer is a fresh ranks.json.
/// A launcher gives this answer to a request that a later trun has added.
inline constexpr std::string_view unknown_request = "unknown request";

// A submitted job's voter has a socket of its own, which takes `stop` too.
inline constexpr std::string_view role = "role";  ///< The answer is one of `role_names`.
inline constexpr std::array<std::string_view, 5> role_names{"", "", "headless", "follower", "head"};
/// Each is followed by the asker's build id. The first is answered with the job's description, and
/// the second goes on with a member. Another build is refused.
inline constexpr std::string_view invite = "invite ";
inline constexpr std::string_view add = "add ";
/// The voter's own agent follows this with a HoldClaims, which the voter keeps through a takeover.
inline constexpr std::string_view hold = "hold ";
inline constexpr std::string_view refused = "refused";
[[nodiscard]] inline std::string of_voter(const std::string& job_id) { return job_id + "-voter"; }
}  // namespace control

class ControlPort {
 public:
  using OnRequest = std::function<void(const std::string& request)>;

  /// A job runs on if its port cannot be opened.
  ControlPort(EventLoop& loop, const std::string& job_id, OnRequest on_request);

  /// Sends `text` to every caller that is waiting with that request.
  void answer(std::string_view request, std::string text);

 private:
  struct Caller {
    std::unique_ptr<Channel> channel;
    std::string request{};
  };

  void add_caller(Descriptor socket);

  EventLoop& loop_;
  OnRequest on_request_;
  std::optional<LoopListener> listener_;
  std::map<std::uint64_t, Caller> callers_;
  std::uint64_t serial_ = 0;
};

/// The calling end of the control port. Its calls block.
class ControlClient {
 public:
  explicit ControlClient(const std::string& job_id);

  /// Is false if the job has no launcher on this machine.
  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] pid_t launcher() const { return launcher_; }
  void send(std::string_view request) const;
  /// Returns nothing if the launcher ends first, or does not answer in time.
  [[nodiscard]] std::optional<std::string> await_answer(Duration patience) const;

 private:
  Descriptor socket_;
  pid_t launcher_ = 0;
};

/// Returns nothing if the job has ended, even since `record` was read. Throws UsageError if it runs
/// from another machine.
[[nodiscard]] std::optional<ControlClient> reach_launcher(const Record& record);

/// Gives a running job's ranks their latest usage and lines, if its launcher answers at once.
void refresh_ranks(Record& record);
/// Does the same with a launcher's answer, which may be empty.
void take_live_ranks(Record& record, const std::string& answer);

}  // namespace trun
