// The names of the abstract Unix sockets by which jobs claim GPUs and queue for them. Every user
// and every release of trun reads them, and docs/sharing.md gives the format. Nothing here does
// I/O.
#pragma once

#include <span>

#include "transport/protocol/agent/claims.hpp"

namespace trun {

/// A process that binds names for a job. Several may hold the same claim, which then counts once.
struct Claimant {
  std::string job;
  HostIndex host{};
  std::uint64_t serial = 0;  ///< This keeps their names apart.

  [[nodiscard]] std::string claim_name(const Claim& claim) const;
  [[nodiscard]] std::string tag_name(const JobTag& tag) const;
  [[nodiscard]] std::string ticket_name(const Waiter& waiter) const;
  /// A ticket counts only until such a time, so a job that is frozen or cut off loses its turn.
  [[nodiscard]] std::string expiry_name(Instant expiry) const;
};

using SocketNames = std::set<std::string>;

/// Adds trun's names from the text of /proc/net/unix.
void add_socket_names(std::string_view table, SocketNames& names);

/// What the names on a host say.
struct ClaimListing {
  struct Ticket {
    std::string name;
    Instant expiry;
  };
  HostUse use;  ///< This has no programs.
  std::vector<std::string> claim_names;
  std::map<std::string, Ticket> tickets;  ///< Each waiter has one, by its job.
};

/// Passes over names that it does not understand, and tickets that have expired.
[[nodiscard]] ClaimListing read_claim_names(const SocketNames& names, Instant now);

/// Tells whether other jobs leave room for the claims. A job binds its names first and asks then,
/// so of two that race, at least one sees the other.
[[nodiscard]] bool has_room_for(const HostUse& use, const std::string& job,
                                std::span<const Claim> claims);

/// Returns the resource's name as other jobs will read it.
[[nodiscard]] std::string resource_name(std::string_view uuid);

}  // namespace trun
