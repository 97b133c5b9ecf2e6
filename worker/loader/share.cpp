#include "worker/loader/share.hpp"

#include <bit>

#include "base/text.hpp"

namespace trun::loader {
namespace {

// A bucket has up to twice this, which a core's own cache holds.
constexpr std::uint64_t bucket_bytes_min = std::uint64_t{256} << 10;
// The ends of all buckets must stay in the cache too. Past this many, buckets grow instead.
constexpr std::uint64_t buckets_max = 2048;
constexpr std::size_t write_ahead_bytes = 320;
constexpr std::size_t read_ahead_bytes = 2048;

[[noreturn]] void reject_size() {
  throw std::length_error(formatted("a rank's share of a round is over {}; lower round_bytes",
                                    format_bytes(share_bytes_max)));
}

}  // namespace

void Share::clear() {
  kept_.clear();
  for (PagedBytes& bucket : buckets_) bucket.clear();
  buckets_.clear();
  taken_bytes_ = opened_ = slots_ = 0;
}

std::string_view Share::take_kept(std::size_t size, Buffer& target) {
  target.resize(size);
  kept_.copy(taken_bytes_, size, target.data());
  taken_bytes_ += size;
  kept_.release_to(taken_bytes_);
  return target.view();
}

void Share::make_slots(std::uint64_t slots, std::uint64_t bytes, std::uint64_t row_bytes) {
  if (slots >= share_bytes_max / std::max<std::uint64_t>(row_bytes, 1)) reject_size();
  slots_ = slots;
  row_bytes_ = row_bytes;
  if (row_bytes != 0) {
    rows_.resize(slots * row_bytes);
    return;
  }
  const std::uint64_t wanted = (bytes + slots * sizeof(std::uint64_t)) / bucket_bytes_min;
  bucket_bits_ = static_cast<unsigned>(
      std::bit_width(slots / std::clamp<std::uint64_t>(wanted, 1, buckets_max)));
  buckets_.resize((slots >> bucket_bits_) + 1, PagedBytes(pool_));
}

void Share::put(std::uint64_t slot, std::string_view record) {
  if (slot >= slots_ || (row_bytes_ != 0 && record.size() != row_bytes_)) {
    throw ProtocolError("a rank sent a record that has no place");
  }
  if (row_bytes_ != 0) {
    std::memcpy(rows_.data() + slot * row_bytes_, record.begin(), record.size());
    return;
  }
  PagedBytes& bucket = buckets_[slot >> bucket_bits_];
  const std::uint64_t word = word_of(slot, record.size());
  if (bucket.size() + sizeof word + record.size() >= share_bytes_max) reject_size();
  bucket.append({reinterpret_cast<const char*>(&word), sizeof word});
  bucket.append(record);
  bucket.prefetch_end(std::min(record.size() + PagedBytes::cache_line_bytes, write_ahead_bytes));
}

void Share::open_bucket() {
  if (opened_ > 0) buckets_[opened_ - 1].clear();
  const std::uint64_t first = opened_ << bucket_bits_;
  const PagedBytes& bucket = buckets_[opened_++];
  index_.assign(std::min(std::uint64_t{1} << bucket_bits_, slots_ - first), 0);
  for (std::size_t at = 0, ahead = 0; at < bucket.size();) {
    const std::size_t horizon = std::min(at + read_ahead_bytes, bucket.size());
    for (ahead = std::max(ahead, at); ahead < horizon; ahead += PagedBytes::cache_line_bytes) {
      bucket.prefetch(ahead);
    }
    std::uint64_t word = 0;
    bucket.copy(at, sizeof word, reinterpret_cast<char*>(&word));
    index_[place_in(word) - first] = word_of(at + sizeof word, size_in(word));
    at += sizeof word + size_in(word);
  }
}

void Share::move_to(Batch& batch, std::uint64_t first, std::uint64_t end) {
  if (row_bytes_ != 0) {
    batch.bytes.append(rows_.view().substr(first * row_bytes_, (end - first) * row_bytes_));
    batch.sizes.insert(batch.sizes.end(), end - first, static_cast<std::uint32_t>(row_bytes_));
    return;
  }
  for (std::uint64_t slot = first; slot < end; ++slot) {
    const std::uint64_t bucket = slot >> bucket_bits_;
    while (opened_ <= bucket) open_bucket();
    const std::uint64_t word = index_[slot - (bucket << bucket_bits_)];
    buckets_[bucket].copy(place_in(word), size_in(word), batch.bytes.extend(size_in(word)));
    batch.sizes.push_back(static_cast<std::uint32_t>(size_in(word)));
  }
}

}  // namespace trun::loader
