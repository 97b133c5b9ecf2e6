// Answers a WantContent with blocks. It reads the disk, so it runs off the event loop.
#pragma once

#include <functional>

#include "base/descriptor.hpp"
#include "transport/protocol/agent/files.hpp"

namespace trun {

/// A block holds less than twice this much data.
inline constexpr std::size_t block_bytes = std::size_t{1} << 20;
inline constexpr std::size_t block_bytes_max = 2 * block_bytes;

/// Where a sender has the content of a digest.
struct Location {
  Descriptor file{};
  bool may_grow = false;  ///< If so, what is missing now may still arrive.
};

/// It is called off the event loop.
using Locate = std::function<Location(const WantContent& request, const std::string& digest)>;

class BlockReader {
 public:
  /// `level_max` is the most effort that zstd may spend.
  BlockReader(WantContent request, Locate locate, int level_max);

  [[nodiscard]] bool is_done() const { return next_file_ == request_.files.size(); }

  /// Returns a block without pieces if no content has arrived yet. One thread must make all
  /// the calls.
  [[nodiscard]] ContentBlock read();

 private:
  /// Returns false if the piece has not arrived.
  bool add_piece(ContentBlock& block);
  void end_file();
  void choose_level();
  void compress(ContentBlock& block);

  WantContent request_;
  Locate locate_;
  std::size_t next_file_ = 0;
  Location location_;
  std::string buffer_;
  int level_max_;
  int level_;  ///< Level 0 is no compression.
  /// The last block hardly shrank. So it is with weights, on which more effort is wasted.
  bool is_dense_ = false;
  Instant level_chosen_at_;
  std::chrono::nanoseconds busy_until_then_{};
};

/// Returns a block's data. Throws ProtocolError.
[[nodiscard]] std::string unpack(ContentBlock& block);

}  // namespace trun
