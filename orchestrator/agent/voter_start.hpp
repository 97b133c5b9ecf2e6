// Starts the process that keeps a submitted job on this host.
#pragma once

#include "base/descriptor.hpp"
#include "transport/protocol/agent/submit.hpp"

namespace trun {

/// This word makes the binary a voter. It reads a StartVoter from stdin, and answers on stdout.
inline constexpr const char* voter_argument = "--voter";

/// Returns why a voter would not outlive the SSH session, if it would not.
[[nodiscard]] std::optional<Error> problem_with_logout();

/// The voter keeps `locks` open, and so holds them. Returns the pipe on which it answers.
/// Throws Error.
[[nodiscard]] Descriptor start_voter(const StartVoter& order, std::vector<int> locks);
[[nodiscard]] VoterStarted await_voter(const Descriptor& answer);

}  // namespace trun
