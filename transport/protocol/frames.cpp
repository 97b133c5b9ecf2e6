#include "transport/protocol/frames.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::uint32_t length_mask = 0xffffff;
constexpr int lane_shift = 24;
constexpr std::uint32_t more_flag = 1U << 31;

}  // namespace

void FrameEncoder::push(Lane lane, SharedBytes message) {
  lanes_[static_cast<std::size_t>(lane)].messages.push_back(std::move(message));
}

std::string_view FrameEncoder::pending(std::size_t room) {
  if (sent_ < staged_.size()) return std::string_view(staged_).substr(sent_);
  staged_.clear();
  sent_ = 0;
  for (std::uint32_t lane = 0; lane < lane_count; ++lane) {
    Queue& queue = lanes_[lane];
    const bool is_paced = lane != static_cast<std::uint32_t>(Lane::control);
    while (!queue.messages.empty() && staged_.size() < frame_bytes_max && (!is_paced || room > 0)) {
      const std::string& message = *queue.messages.front();
      const std::size_t length =
          std::min({message.size() - queue.offset, frame_bytes_max, is_paced ? room : SIZE_MAX});
      if (is_paced) room -= length;
      const bool more = queue.offset + length < message.size();
      const std::uint32_t header =
          static_cast<std::uint32_t>(length) | lane << lane_shift | (more ? more_flag : 0);
      staged_.append(reinterpret_cast<const char*>(&header), frame_header_bytes);
      staged_.append(message, queue.offset, length);
      queue.offset = more ? queue.offset + length : 0;
      if (!more) queue.messages.pop_front();
    }
  }
  return staged_;
}

bool FrameEncoder::is_empty() const {
  return sent_ == staged_.size() &&
         std::ranges::all_of(lanes_, [](const Queue& queue) { return queue.messages.empty(); });
}

void FrameDecoder::begin_frame() {
  std::uint32_t header = 0;
  std::memcpy(&header, header_.data(), frame_header_bytes);
  lane_ = (header & ~more_flag) >> lane_shift;
  remaining_ = header & length_mask;
  more_follows_ = (header & more_flag) != 0;
  if (lane_ >= lane_count || remaining_ == 0) {
    throw ProtocolError(formatted("{} is not the start of a frame", quote(header_)));
  }
  if (remaining_ > frame_bytes_max) {
    throw ProtocolError("a frame is over the limit of " + format_bytes(frame_bytes_max));
  }
  if (partial_[lane_].size() + remaining_ > limit_bytes_) {
    throw ProtocolError("a message is over the limit of " + format_bytes(limit_bytes_));
  }
  header_.clear();
}

std::optional<std::string> FrameDecoder::next(std::string_view& input) {
  const auto take = [&input](std::size_t wanted) {
    const std::string_view taken = input.substr(0, wanted);
    input.remove_prefix(taken.size());
    return taken;
  };
  while (!input.empty()) {
    if (remaining_ == 0) {
      header_ += take(frame_header_bytes - header_.size());
      if (header_.size() == frame_header_bytes) begin_frame();
      continue;
    }
    const std::string_view piece = take(remaining_);
    partial_[lane_] += piece;
    remaining_ -= piece.size();
    if (remaining_ == 0 && !more_follows_) return std::exchange(partial_[lane_], {});
  }
  return std::nullopt;
}

}  // namespace trun
