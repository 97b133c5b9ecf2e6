// Gets the head an agent from a host's voter.
#pragma once

#include "orchestrator/head/messages.hpp"
#include "transport/connect/dialer.hpp"

namespace trun {

/// It tries again while the voter does not answer, or has not heard of this head yet.
class VoterDial {
 public:
  struct Target {
    UseSource endpoint;
    VoterHello hello;
    std::string secret;
    Duration timeout;
  };

  /// `done` runs once, later, unless this is destroyed first.
  VoterDial(EventLoop& loop, Target target, Dialer::Done done);
  VoterDial(const VoterDial&) = delete;
  VoterDial& operator=(const VoterDial&) = delete;
  ~VoterDial() { drop_stream(); }

 private:
  void connect();
  void send_hello();
  void retry_or_fail(const std::string& reason);
  void finish(std::unique_ptr<ByteStream> stream, const std::string& failure);
  void drop_stream();

  EventLoop& loop_;
  Target target_;
  Dialer::Done done_;
  Instant began_ = Clock::now();
  std::unique_ptr<ByteStream> stream_;
  std::string unsent_;
  std::string received_;
  Timer retry_timer_{loop_};
  Timer deadline_timer_{loop_};
};

}  // namespace trun
