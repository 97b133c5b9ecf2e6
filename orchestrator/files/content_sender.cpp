#include "orchestrator/files/content_sender.hpp"

#include <algorithm>
#include <utility>

namespace trun {
namespace {

// Content that is still arriving is looked for this often.
constexpr Duration poll_interval = 20ms;

}  // namespace

ContentSender::ContentSender(EventLoop& loop, BackgroundThread& background, Locate locate,
                             int level_max, Send send)
    : background_(background),
      locate_(std::move(locate)),
      level_max_(level_max),
      send_(std::move(send)),
      poll_timer_(loop) {}

void ContentSender::want(WantContent request) {
  poll_timer_.cancel();
  transfer_ = std::make_shared<Transfer>();
  transfer_->request = request.request;
  transfer_->credit = std::min(request.window, window_blocks_max);
  transfer_->reader = std::make_shared<BlockReader>(std::move(request), locate_, level_max_);
  read_more();
}

void ContentSender::add_credit(ContentCredit credit) {
  if (!transfer_ || transfer_->request != credit.request) return;
  transfer_->credit = std::min(transfer_->credit + 1, window_blocks_max);
  read_more();
}

void ContentSender::read_more() {
  Transfer& transfer = *transfer_;
  if (transfer.is_reading || poll_timer_.pending()) return;
  if (transfer.reader->is_done()) {
    transfer_.reset();
    return;
  }
  if (transfer.credit == 0) return;
  transfer.is_reading = true;
  background_.run([reader = transfer.reader] { return reader->read(); },
                  [this, still_wanted = std::weak_ptr(transfer_)](ContentBlock block) {
                    if (!still_wanted.expired()) take_block(std::move(block));
                  });
}

void ContentSender::take_block(ContentBlock block) {
  Transfer& transfer = *transfer_;
  transfer.is_reading = false;
  if (block.pieces.empty()) {
    poll_timer_.start(poll_interval, [this] { read_more(); });
    if (Clock::now() - transfer.last_sent < waiting_notice_interval) return;
  }
  --transfer.credit;
  transfer.last_sent = Clock::now();
  send_(std::move(block));
  read_more();
}

}  // namespace trun
