// The messages that carry the ranks' stdout, stderr and stdin. A sender needs credit, which the
// receiver returns as it gets rid of the bytes. Empty bytes end a stream.
#pragma once

#include "transport/protocol/frames.hpp"
#include "transport/protocol/rank.hpp"
#include "transport/protocol/wire.hpp"

namespace trun {

enum class Stream : std::uint8_t { out, err };
inline constexpr std::size_t stream_count = 2;

struct Output {
  static constexpr Lane lane = Lane::bulk;
  Rank rank{};
  Stream stream = Stream::out;
  std::string bytes{};
  TRUN_FIELDS(rank, stream, bytes)
};

/// Returns what a message takes from its host's credit. The fixed part bounds the memory that many
/// tiny messages can take.
[[nodiscard]] inline std::uint32_t credit_cost(const Output& output) {
  return static_cast<std::uint32_t>(output.bytes.size()) + 128;
}

struct OutputCredit {
  Stream stream = Stream::out;
  std::uint32_t bytes = 0;
  TRUN_FIELDS(stream, bytes)
};

struct Input {
  static constexpr Lane lane = Lane::bulk;
  std::string bytes{};
  std::uint32_t attempt = 0;
  TRUN_FIELDS(bytes, attempt)
};

struct InputCredit {
  std::uint32_t bytes = 0;
  TRUN_FIELDS(bytes)
};

}  // namespace trun
