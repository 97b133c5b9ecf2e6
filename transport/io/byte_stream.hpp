// The one interface behind which every kind of connection lies.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace trun {

/// Says whether another try at a connection could go better.
enum class Retry : std::uint8_t {
  never,
  briefly,         ///< Nothing listens there; it may be starting.
  until_deadline,  ///< The server dropped or delayed the connection.
  with_openssh,    ///< The system's ssh knows ways that libssh does not.
};

struct StreamEnd {
  std::string reason;
  Retry retry = Retry::never;
  std::string hint{};  ///< This says what to try, or is empty.
};

/// A connection in both directions. Handlers run from the event loop, never from inside a call to
/// the stream; they may close the stream, but must leave its destruction to EventLoop::retire.
class ByteStream {
 public:
  struct Handlers {
    std::function<void(std::string_view)> on_data;
    std::function<void()> on_writable;
    std::function<void(const StreamEnd&)> on_end;
  };

  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  void set_handlers(Handlers handlers) { handlers_ = std::move(handlers); }

  /// Takes what it can without blocking. If that is not all, on_writable follows.
  virtual std::size_t write_some(std::string_view bytes) = 0;

  /// No handler runs after this.
  void silence() { silent_ = true; }

 protected:
  [[nodiscard]] bool silent() const { return silent_; }

  // Each calls a copy, because a handler may replace the handlers.
  void report_data(std::string_view bytes) const {
    if (!silent_) decltype(handlers_.on_data)(handlers_.on_data)(bytes);
  }
  void report_writable() const {
    if (!silent_) decltype(handlers_.on_writable)(handlers_.on_writable)();
  }
  void report_end(const StreamEnd& end) {
    if (silent_) return;
    silent_ = true;
    decltype(handlers_.on_end)(handlers_.on_end)(end);
  }

 private:
  Handlers handlers_;
  bool silent_ = false;
};

}  // namespace trun
