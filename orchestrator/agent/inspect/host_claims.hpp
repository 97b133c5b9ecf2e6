// The sockets that hold a job's claims and its ticket on one host.
#pragma once

#include "base/descriptor.hpp"
#include "gpu/claims.hpp"
#include "gpu/nvidia_smi.hpp"

namespace trun {

/// Reads the names that all users' jobs have bound here.
[[nodiscard]] ClaimListing list_claims();
/// Does the same at half the cost, and may on rare occasions miss a name.
[[nodiscard]] ClaimListing glance_at_claims();

/// Returns the processes that make their GPUs busy, because no claim accounts for them.
[[nodiscard]] std::vector<GpuProgram> programs_without_claims(
    const HostUse& use, const std::vector<nvidia_smi::Process>& processes);

/// All of it ends with this object, or with the process. Claims are advice, so a job runs on
/// without a name that cannot be bound.
class HostClaims {
 public:
  HostClaims(std::string job, HostIndex host, std::string name, std::uint64_t since);

  /// Returns false, and changes nothing, if the order is not forced and others leave no room.
  bool hold(const HoldClaims& order);
  void announce(const std::optional<Waiter>& waiter);
  /// The ticket counts until then.
  void renew(Instant expiry);

  /// Whoever inherits these keeps the claims.
  [[nodiscard]] std::vector<int> descriptors() const;

 private:
  void update_tag();

  Claimant claimant_;
  JobTag tag_;
  std::map<std::string, Descriptor> claims_;
  std::string ticket_name_;
  Descriptor ticket_;
  Descriptor expiry_;
  Descriptor tag_socket_;
};

}  // namespace trun
