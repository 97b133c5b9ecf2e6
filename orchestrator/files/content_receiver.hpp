// The receiving end of a link that carries content. It blocks, so it runs off the event loop.
#pragma once

#include <memory>

#include "base/mailbox.hpp"
#include "orchestrator/files/content.hpp"
#include "orchestrator/files/store.hpp"
#include "transport/protocol/agent/messages.hpp"

namespace trun {

/// A thread's way to a ContentSender on another machine.
struct ContentLink {
  std::function<void(WantContent)> want;
  std::function<void(ContentCredit)> credit;
  std::shared_ptr<Mailbox<ContentBlock>> blocks;  ///< This is closed when the link breaks.
  std::uint32_t window = 1;
  Duration patience = duration_max;  ///< A link that is silent for this long counts as broken.
};

using FileList = std::vector<const FileEntry*>;

/// Fetches files into a store. A file enters it only whole and with the right digest, and what has
/// arrived of a large one is kept for the next try. The caller must hold the shipment's lock.
class ContentReceiver {
 public:
  /// `count` is told of the data that is written, or was there from an earlier try.
  ContentReceiver(Store store, std::string shipment, CountBytes count);

  /// `files` must differ in their digests. Returns those that did not arrive: the link broke, or
  /// the sender lacks them, or their content was wrong. Throws Error if the disk fails.
  [[nodiscard]] FileList fetch(const ContentLink& link, const FileList& files, bool is_retry);

  [[nodiscard]] std::string partial_path(const FileEntry& file) const;
  /// Returns how much of the disk the files have yet to take.
  [[nodiscard]] std::uint64_t room_for(const FileList& files) const;

 private:
  class Batch;

  Store store_;
  std::string shipment_;
  CountBytes count_;
};

}  // namespace trun
