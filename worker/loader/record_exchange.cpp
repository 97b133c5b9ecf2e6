#include "worker/loader/record_exchange.hpp"

namespace trun::loader {
namespace {

// A message's last byte says what it is. In a parcel, each record follows a word with its slot and
// its size.
constexpr char parcel_mark = 'P';
constexpr char receipt_mark = 'R';

constexpr std::size_t open_parcels_bytes = std::size_t{4} << 20;
constexpr std::size_t parcel_bytes_min = std::size_t{4} << 10;
constexpr std::size_t parcel_bytes_max = std::size_t{96} << 10;

}  // namespace

RecordExchange::RecordExchange(Peers& peers, Share& share)
    : peers_(peers),
      share_(share),
      parcel_bytes_(
          std::clamp(open_parcels_bytes / peers.size(), parcel_bytes_min, parcel_bytes_max)),
      parcels_(peers.size()),
      receipts_(peers.size()) {
  peers.expect([this](Rank from, std::string_view message) { return take(from, message); });
}

void RecordExchange::send(Rank to, std::uint64_t slot, std::string_view record) {
  if (to == peers_.rank()) {
    share_.put(slot, record);
    return;
  }
  const std::uint64_t word = word_of(slot, record.size());
  std::string& parcel = parcels_[to];
  if (parcel.size() + sizeof word + record.size() >= parcel_bytes_) dispatch(to);
  if (parcel.empty()) {
    parcel.reserve(std::max(parcel_bytes_, Peers::prefix_bytes + sizeof word + record.size() + 1));
    parcel.resize(Peers::prefix_bytes);
  }
  parcel.append(reinterpret_cast<const char*>(&word), sizeof word).append(record);
  if (parcel.size() >= parcel_bytes_) dispatch(to);
}

void RecordExchange::dispatch(Rank to) {
  if (parcels_[to].empty()) return;
  bytes_since_look_ += parcels_[to].size();
  peers_.send(to, std::exchange(parcels_[to], {}) + parcel_mark);
  // Looking at the links takes a system call for each, so it is done once in as many parcels as
  // there are ranks.
  if (bytes_since_look_ < parcel_bytes_ * peers_.size()) return;
  bytes_since_look_ = 0;
  peers_.drain_to(2 * parcel_bytes_ * peers_.size(), [this] { return share_.has_room(); });
}

bool RecordExchange::take(Rank from, std::string_view message) {
  if (!message.ends_with(parcel_mark)) {
    receipts_[from] = WireReader(message).read<Receipt>();
    return true;
  }
  message.remove_suffix(1);
  while (!message.empty()) {
    const auto word = WireReader(message).read<std::uint64_t>();
    const std::string_view record = message.substr(sizeof word, size_in(word));
    share_.put(place_in(word), record);
    message.remove_prefix(sizeof word + record.size());
  }
  return false;
}

Receipt RecordExchange::finish(const Receipt& own) {
  receipts_[peers_.rank()] = own;
  const std::string last = std::string(Peers::prefix_bytes, '\0') + encode(own) + receipt_mark;
  for (Rank to{}; to < peers_.size(); ++to) {
    if (to == peers_.rank()) continue;
    dispatch(to);
    peers_.send(to, last);
  }
  peers_.finish();
  Receipt sum;
  for (const Receipt& receipt : receipts_) {
    if (!sum.error.is_set()) sum.error = receipt.error;
    sum.digest += receipt.digest;
  }
  return sum;
}

}  // namespace trun::loader
