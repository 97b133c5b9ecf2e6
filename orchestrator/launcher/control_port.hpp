// How other trun commands reach a running job's launcher: an abstract Unix socket, which is gone
// with its process, and on which each end checks that the other is the same user. A request is one
// word and its answer is text, so that different versions of trun get along.

#pragma once

#include <functional>
#include <map>
#include <memory>

#include "orchestrator/record/record.hpp"
#include "transport/channel.hpp"
#include "transport/descriptor.hpp"

namespace trun {

namespace control {
inline constexpr std::string_view stop = "stop";
inline constexpr std::string_view stacks = "stacks";
inline constexpr std::string_view ranks = "ranks";  ///< Answered as ranks.json would be now.
}  // namespace control

class ControlPort {
 public:
  using OnRequest = std::function<void(const std::string& request)>;

  /// A job runs on if its port cannot be opened.
  ControlPort(EventLoop& loop, const std::string& job_id, OnRequest on_request);

  /// To all who are waiting with that request.
  void answer(std::string_view request, std::string text);

 private:
  struct Caller {
    std::unique_ptr<Channel> channel;
    std::string request{};
  };

  void accept();

  EventLoop& loop_;
  OnRequest on_request_;
  Descriptor listener_;
  std::optional<Watcher> watcher_;
  std::map<std::uint64_t, Caller> callers_;
  std::uint64_t serial_ = 0;
};

/// The other end, which blocks.
class ControlClient {
 public:
  explicit ControlClient(const std::string& job_id);

  /// False if the job has no launcher on this machine.
  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] pid_t launcher() const { return launcher_; }
  void send(std::string_view request) const;
  /// Nothing if the launcher ends first, or does not answer in time.
  [[nodiscard]] std::optional<std::string> await_answer(Duration patience) const;

 private:
  Descriptor socket_;
  pid_t launcher_ = 0;
};

/// Throws UsageError if the job is not running, or not from this machine.
[[nodiscard]] ControlClient reach_launcher(const Record& record);

/// Gives a running job's ranks their latest usage and lines, if its launcher answers at once.
void refresh_ranks(Record& record);

}  // namespace trun
