// The launcher that a voter runs while it is the head.
#pragma once

#include <deque>

#include "orchestrator/head/messages.hpp"
#include "transport/protocol/channel.hpp"

namespace trun {

class HeadProcess {
 public:
  struct Handlers {
    /// Returns the stamp of the state that holds the progress.
    std::function<StateStamp(Publish)> on_publish;
    Callback on_news;  ///< This follows each `on_publish`.
    Callback on_exit;
  };

  /// Throws Error if the launcher cannot be started.
  HeadProcess(EventLoop& loop, const HeadStart& start, Handlers handlers);
  HeadProcess(const HeadProcess&) = delete;
  HeadProcess& operator=(const HeadProcess&) = delete;
  ~HeadProcess() { kill(); }

  /// No handler runs after this.
  void kill();

  /// Fills in how much of what the launcher has published counts, and sends the news if they are.
  void tell(HeadNews news, StateStamp committed);

 private:
  EventLoop& loop_;
  Handlers handlers_;
  pid_t pid_ = -1;
  std::unique_ptr<Channel> channel_;
  std::deque<std::pair<StateStamp, std::uint64_t>> uncommitted_;
  std::uint64_t committed_ = 0;
  std::string last_news_;
};

}  // namespace trun
