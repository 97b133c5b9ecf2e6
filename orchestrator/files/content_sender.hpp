// The sending end of one link that carries content.
#pragma once

#include "orchestrator/files/block_reader.hpp"
#include "transport/io/background_thread.hpp"

namespace trun {

/// This many blocks in flight fill a link. More would only take memory.
inline constexpr std::uint32_t window_blocks_max = 8;
/// The link between the user's machine and a host may be slow enough for this level of zstd.
inline constexpr int distant_level_max = 6;
/// A sender that waits for content says so this often.
inline constexpr Duration waiting_notice_interval = 1s;

/// Sends what a receiver asks for, for as long as it returns credit.
class ContentSender {
 public:
  using Send = std::function<void(ContentBlock)>;

  /// `background` does the reading, and must outlive this.
  ContentSender(EventLoop& loop, BackgroundThread& background, Locate locate, int level_max,
                Send send);

  void want(WantContent request);
  void add_credit(ContentCredit credit);

 private:
  struct Transfer {
    std::shared_ptr<BlockReader> reader;  ///< Only the background thread reads from this.
    std::uint32_t request = 0;
    std::uint32_t credit = 0;
    bool is_reading = false;
    Instant last_sent = Clock::now();
  };

  void read_more();
  void take_block(ContentBlock block);

  BackgroundThread& background_;
  Locate locate_;
  int level_max_;
  Send send_;
  std::shared_ptr<Transfer> transfer_;
  Timer poll_timer_;
};

}  // namespace trun
