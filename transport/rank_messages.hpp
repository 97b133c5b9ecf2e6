// The protocol between a rank and its agent. Programs keep the version that they were linked with,
// so nothing here may change: add messages at the end of a variant, and raise the version.
#pragma once

#include "transport/wire.hpp"

namespace trun {

using Rank = std::uint32_t;

inline constexpr std::uint32_t rank_protocol_version = 1;

/// All the payloads of one collective together: the launcher holds them in memory.
inline constexpr std::size_t payload_bytes_max = std::size_t{256} << 20;
inline constexpr std::size_t collective_name_bytes_max = 256;
/// Room for the payloads and the fields around them.
inline constexpr std::size_t message_bytes_max = payload_bytes_max + (std::size_t{32} << 20);

/// The first message of a rank. The agent answers only to refuse.
struct RankHello {
  std::uint32_t version = rank_protocol_version;
  std::string token{};
  Rank rank = 0;
  TRUN_FIELDS(version, token, rank)
};

enum class Collective : std::uint8_t { barrier, broadcast, gather, allgather };

/// What all ranks must agree on in one collective.
struct Signature {
  Collective collective = Collective::barrier;
  std::string name{};
  Rank root = 0;
  std::uint32_t world_size = 0;
  bool operator==(const Signature&) const = default;
  TRUN_FIELDS(collective, name, root, world_size)
};

/// Answered by Payloads, if this rank gets any, and then by a Verdict.
struct Call {
  Signature signature{};
  std::optional<Duration> timeout{};  ///< The job's if absent; zero is none.
  std::string payload{};
  TRUN_FIELDS(signature, timeout, payload)
};

enum class CallStatus : std::uint8_t { ok, timeout, mismatch, peer_gone, refused };

struct Verdict {
  CallStatus status = CallStatus::ok;
  std::string message{};
  std::vector<Rank> ranks{};  ///< Those at fault: absent, differing or gone.
  TRUN_FIELDS(status, message, ranks)
};

/// For all but the root of a broadcast, the root's payload; for a gather, every rank's in order.
struct Payloads {
  std::vector<std::string> items{};
  TRUN_FIELDS(items)
};

using FromRank = std::variant<RankHello, Call>;
using ToRank = std::variant<Verdict, Payloads>;

}  // namespace trun
