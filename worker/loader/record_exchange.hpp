// Carries the records of a round between ranks.
#pragma once

#include "worker/loader/peers.hpp"
#include "worker/loader/share.hpp"

namespace trun::loader {

/// What a rank says after its last record of a round.
struct Receipt {
  ErrorField error{};
  std::uint64_t digest = 0;
  TRUN_FIELDS(error, digest)
};

/// One exchange of records: they go out in parcels, and land in their slots of a Share.
/// What waits to be sent is bounded, and a rank that waits takes in all that comes, so it cannot
/// deadlock.
class RecordExchange {
 public:
  RecordExchange(Peers& peers, Share& share);
  RecordExchange(const RecordExchange&) = delete;
  RecordExchange& operator=(const RecordExchange&) = delete;

  void send(Rank to, std::uint64_t slot, std::string_view record);
  /// Returns the sum of all ranks' digests, and the error of the first rank that has one.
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
