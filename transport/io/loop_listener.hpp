// Accepts connections on the event loop, under the admission policy.
#pragma once

#include "base/descriptor.hpp"
#include "transport/io/admission.hpp"
#include "transport/io/event_loop.hpp"

namespace trun {

/// An owner that can judge a caller by its address or its user id does so in `on_caller`. An owner
/// that needs a message first marks the caller as pending until that has come.
class LoopListener {
 public:
  using OnCaller = std::function<void(Descriptor socket)>;

  /// `socket` must be listening. No callback may destroy the listener.
  LoopListener(EventLoop& loop, Descriptor socket, OnCaller on_caller,
               std::size_t callers_expected = 0);

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  /// Call this from `on_caller`. `drop` runs later if the caller stays pending for too long, or if
  /// newer callers crowd it out.
  [[nodiscard]] CallerId add_pending(std::function<void(CallerId)> drop);
  void remove_pending(CallerId caller);

 private:
  void watch();
  void accept();
  void drop_overdue();

  Descriptor socket_;
  OnCaller on_caller_;
  AdmissionPolicy policy_;
  std::map<CallerId, std::function<void(CallerId)>> drops_;
  Watcher watcher_;
  Timer pause_timer_;
  Timer deadline_timer_;
};

}  // namespace trun
