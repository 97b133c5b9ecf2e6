// Recognises the errors that libraries raise when another rank has died or hangs.
#pragma once

#include <cstdint>
#include <string_view>

namespace trun {

/// What a failed rank's error says of other ranks. Each is a weaker claim to be the cause.
enum class SecondaryFailure : std::uint8_t {
  none,
  connection,   ///< Some connection broke; it may have led anywhere.
  peer_gone,    ///< Gloo, NCCL, MPI or trun lost another rank.
  peer_silent,  ///< One of them gave up waiting for another rank.
};

/// Judges one line of an error. Only a library's own wording counts, letter for letter, so that a
/// program's own error is not excused for mentioning NCCL or a timeout.
[[nodiscard]] SecondaryFailure classify_error_line(std::string_view line);

/// Tells whether an exception that begins with this line is one that the libraries raise. A
/// ValueError is the program's own, whatever it quotes.
[[nodiscard]] bool may_be_a_peer_error(std::string_view exception_line);

}  // namespace trun
