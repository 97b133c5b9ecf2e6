// Messages on a byte stream. A frame is a 24-bit little-endian length, a byte of flags (bits 0-1:
// the lane; bit 7: more of the message follows) and that many bytes.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace trun {

/// Each lane keeps its order, and an earlier lane overtakes a later one between frames. So a
/// heartbeat never waits for a broadcast, nor a barrier for output.
enum class Lane : std::uint8_t { control, collective, bulk };
inline constexpr std::size_t lane_count = 3;

inline constexpr std::size_t frame_header_bytes = 4;
/// A longer message travels as several frames. A longer frame closes the connection.
inline constexpr std::size_t frame_bytes_max = std::size_t{128} * 1024;

/// The bytes are shared, so that a broadcast is held once however many peers it goes to.
using SharedBytes = std::shared_ptr<const std::string>;

[[nodiscard]] inline SharedBytes share(std::string bytes) {
  return std::make_shared<const std::string>(std::move(bytes));
}

/// Turns messages into the bytes to send.
class FrameEncoder {
 public:
  void push(Lane lane, SharedBytes message);
  /// Returns the next bytes to send, which are empty if there are none. Beyond the control lane,
  /// at most `room` bytes of messages are added to those that an earlier call returned.
  [[nodiscard]] std::string_view pending(std::size_t room = SIZE_MAX);
  [[nodiscard]] bool is_empty() const;
  void consume(std::size_t bytes) { sent_ += bytes; }

 private:
  struct Queue {
    std::deque<SharedBytes> messages;
    std::size_t offset = 0;
  };
  std::array<Queue, lane_count> lanes_;
  std::string staged_;
  std::size_t sent_ = 0;
};

/// Turns received bytes into messages.
class FrameDecoder {
 public:
  explicit FrameDecoder(std::size_t limit_bytes) : limit_bytes_(limit_bytes) {}
  void set_limit(std::size_t limit_bytes) { limit_bytes_ = limit_bytes; }

  /// Takes bytes off the front of `input` until a message is whole or `input` is empty.
  /// Throws ProtocolError for a bad header or a size past a limit, before storing its bytes.
  [[nodiscard]] std::optional<std::string> next(std::string_view& input);

 private:
  void begin_frame();

  std::size_t limit_bytes_;
  std::string header_;
  std::size_t lane_ = 0;
  std::size_t remaining_ = 0;
  bool more_follows_ = false;
  std::array<std::string, lane_count> partial_;
};

}  // namespace trun
