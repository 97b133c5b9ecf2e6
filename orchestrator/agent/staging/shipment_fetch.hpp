// Gets one shipment's content into this host's store. It blocks, so it runs off the event loop.
#pragma once

#include <mutex>

#include "orchestrator/agent/staging/peer_links.hpp"

namespace trun {

/// Names the shipment that this host is fetching. Any thread may use it.
class CurrentShipment {
 public:
  void set(std::string name) {
    const std::scoped_lock lock(mutex_);
    name_ = std::move(name);
  }
  [[nodiscard]] bool is(std::string_view name) const {
    const std::scoped_lock lock(mutex_);
    return !name_.empty() && name_ == name;
  }

 private:
  mutable std::mutex mutex_;
  std::string name_;
};

/// Finds content in the store, also while it is still arriving.
[[nodiscard]] Locate locate_arriving(Store store, std::shared_ptr<const CurrentShipment> current);

/// The staging thread's ways to the rest of the job.
struct StagingLinks {
  std::function<void(FromAgent)> send;
  ContentLink launcher;
  /// Each NeedsSource is answered here, with another host's link or with nothing.
  std::shared_ptr<Mailbox<std::optional<ContentLink>>> sources;
  std::shared_ptr<CurrentShipment> current;
  /// If there are any, they are asked in turn, and the launcher is not.
  std::vector<ContentLink> holders;

  void tell(std::string activity) const { send(Busy{std::move(activity)}); }
};

/// It holds the shipment's lock, and keeps the store from being cleaned. Every method throws Error.
class ShipmentFetch {
 public:
  /// `links` must outlive this.
  ShipmentFetch(const StagingLinks& links, Store store, Shipment shipment);
  ShipmentFetch(const ShipmentFetch&) = delete;
  ShipmentFetch& operator=(const ShipmentFetch&) = delete;
  ~ShipmentFetch() { links_.current->set(""); }

  [[nodiscard]] Manifest manifest();
  /// Fetches those that the store lacks. The disk must have `extra_bytes` of room besides.
  /// Returns how many bytes that was.
  std::uint64_t fetch(FileList files, Store::Check check, std::uint64_t extra_bytes = 0);

 private:
  void take_locks();
  void fetch_from_holders(ContentReceiver& receiver, FileList files);
  void fetch_from_launcher(ContentReceiver& receiver, FileList files);
  void count(std::uint64_t bytes);

  const StagingLinks& links_;
  Store store_;
  Shipment shipment_;
  std::optional<FileLock> no_cleaning_;
  std::optional<FileLock> lock_;
  bool has_asked_for_source_ = false;
  std::optional<ContentLink> peer_;
  StageProgress progress_;
  Instant progress_sent_at_;
};

}  // namespace trun
