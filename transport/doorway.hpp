#pragma once

#include <map>
#include <optional>

#include "transport/channel.hpp"
#include "transport/descriptor.hpp"

namespace trun {

/// A listening port that anyone can reach. Until its first message has been judged, a caller gets
/// little memory and little time.
class Doorway {
 public:
  /// To admit the caller, take the channel and set its handlers; otherwise it is dropped.
  /// May throw ProtocolError, which drops it too.
  using Judge =
      std::function<void(std::string_view first_message, std::unique_ptr<Channel>& caller)>;

  /// `callers_expected` is how many rightful callers may be at the door at once.
  Doorway(EventLoop& loop, Descriptor listener, std::size_t callers_expected, Judge judge);

  [[nodiscard]] std::uint16_t port() const;

 private:
  struct Stranger {
    explicit Stranger(EventLoop& loop) : patience(loop) {}
    Timer patience;
    std::unique_ptr<Channel> channel;
  };
  void accept();
  void drop(std::uint64_t serial);

  EventLoop& loop_;
  Descriptor listener_;
  Watcher watcher_;
  Timer pause_;
  std::size_t strangers_max_;
  Judge judge_;
  std::map<std::uint64_t, Stranger> strangers_;
  std::uint64_t serial_ = 0;
};

}  // namespace trun
