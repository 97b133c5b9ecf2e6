#pragma once

#include "worker/loader/peers.hpp"
#include "worker/loader/share.hpp"

namespace trun::loader {

/// What a rank says after its last record of a round.
struct Receipt {
  Problem problem{};
  std::uint64_t digest = 0;
  TRUN_FIELDS(problem, digest)
};

/// One exchange of records: they go out in parcels, and land in their slots of a Share.
/// What waits to be sent is bounded, and a rank that waits takes in all that comes, so it cannot
/// deadlock.
class Post {
 public:
  Post(Peers& peers, Share& share);
  Post(const Post&) = delete;
  Post& operator=(const Post&) = delete;

  void send(Rank to, std::uint64_t slot, std::string_view record);
  /// Returns the sum of all ranks' digests, and the problem of the first rank that has one.
  [[nodiscard]] Receipt finish(const Receipt& own);

 private:
  void dispatch(Rank to);
  bool take(Rank from, std::string_view message);

  Peers& peers_;
  Share& share_;
  std::size_t parcel_bytes_;
  std::size_t bytes_since_look_ = 0;
  std::vector<std::string> parcels_;
  std::vector<Receipt> receipts_;
};

}  // namespace trun::loader
