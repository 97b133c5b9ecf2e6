#include "worker/loader/share.hpp"

#include "transport/text.hpp"

namespace trun::loader {
namespace {

// Records lie at random, so each is asked for while this many earlier ones are being copied.
constexpr std::uint64_t prefetch_distance = 16;
constexpr std::uint64_t prefetch_bytes = 256;

}  // namespace

Buffer& Share::clear() {
  freed_ = refilled_ = 0;
  bytes_.resize(0);
  return bytes_;
}

std::string_view Share::take_kept(std::size_t offset, std::size_t size, Buffer& target) {
  target.resize(0);
  target.append(bytes_.view().substr(offset, size));
  freed_ = offset + size;
  return target.view();
}

void Share::make_slots(std::uint64_t slots, std::uint64_t row_bytes) {
  if (slots >= share_bytes_max / std::max<std::uint64_t>(row_bytes, 1)) reject_size();
  kept_ = bytes_.size();
  slots_ = slots;
  row_bytes_ = row_bytes;
  if (row_bytes != 0) bytes_.resize(slots * row_bytes);
  index_.resize(row_bytes == 0 ? slots * sizeof(std::uint64_t) : 0);
}

void Share::copy_to(Batch& batch, std::uint64_t first, std::uint64_t end) const {
  if (row_bytes_ != 0) {
    batch.bytes.append(bytes_.view().substr(first * row_bytes_, (end - first) * row_bytes_));
    batch.sizes.insert(batch.sizes.end(), end - first, static_cast<std::uint32_t>(row_bytes_));
    return;
  }
  for (std::uint64_t slot = first; slot < end; ++slot) {
    const std::uint64_t later = index()[std::min(slot + prefetch_distance, slots_ - 1)];
    for (std::uint64_t at = 0; at < std::min(size_in(later) + 63, prefetch_bytes); at += 64) {
      __builtin_prefetch(bytes_.data() + (later >> record_size_bits) + at);
    }
    batch.add(bytes_.view().substr(index()[slot] >> record_size_bits, size_in(index()[slot])));
  }
}

void Share::reject_record() { throw ProtocolError("a rank sent a record that has no place"); }

void Share::reject_size() {
  throw std::length_error(formatted("a rank's share of a round is over {}; lower round_bytes",
                                    format_bytes(share_bytes_max)));
}

}  // namespace trun::loader
