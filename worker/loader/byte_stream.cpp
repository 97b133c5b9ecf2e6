#include "worker/loader/byte_stream.hpp"

#include <algorithm>

#include "worker/loader/decoders.hpp"
#include "worker/loader/limits.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t extension_bytes_min = std::size_t{128} << 10;
// A record may be followed by CR and LF.
constexpr std::size_t held_bytes_max = record_bytes_max + 2;

}  // namespace

Compression compression_of(std::string_view head) {
  if (head.starts_with("\x1f\x8b\x08")) return Compression::gzip;
  // Some writers begin with a skippable frame, whose first byte is 0x50 to 0x5f.
  const bool is_skippable = head.size() >= 4 && head[0] >> 4 == 5 && head.substr(1, 3) == "*M\x18";
  if (is_skippable || head.starts_with("\x28\xb5\x2f\xfd")) return Compression::zstd;
  return Compression::none;
}

ByteStream::ByteStream(const DataFile& file) : file_(file), decoder_(make_decoder(file)) {
  (void)extend();
}

ByteStream::~ByteStream() = default;

std::uint64_t ByteStream::memory_bytes() const {
  return decoder_->window_bytes() + 2 * extension_bytes_min;
}

bool ByteStream::extend() {
  const std::size_t kept = held_.size();
  if (kept >= held_bytes_max) return false;
  if (kept > 0) std::memmove(buffer_.data(), held_.begin(), kept);
  const std::size_t wanted = std::min(std::max(kept, extension_bytes_min), held_bytes_max - kept);
  buffer_.resize(kept + wanted);
  const std::size_t added = decoder_->read({buffer_.data() + kept, wanted});
  has_all_ = added < wanted;
  held_ = buffer_.view().substr(0, kept + added);
  return true;
}

}  // namespace trun::loader
