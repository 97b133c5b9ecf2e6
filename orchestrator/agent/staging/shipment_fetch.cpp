#include "orchestrator/agent/staging/shipment_fetch.hpp"

#include <fcntl.h>

#include <algorithm>
#include <unordered_set>

#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr Duration progress_interval = 200ms;

std::uint64_t data_bytes_of(const FileList& files) {
  std::uint64_t bytes = 0;
  for (const FileEntry* file : files) bytes += file->data_bytes;
  return bytes;
}

Location locate_in_store(const Store& store, const CurrentShipment& current,
                         const WantContent& request, const std::string& digest) {
  Location location{.may_grow = current.is(request.shipment)};
  if (location.may_grow) {
    location.file = open_file(store.partial_folder(request.shipment) + "/" + digest, O_RDONLY);
  }
  if (location.file) return location;
  location.file = open_file(store.object_path(digest), O_RDONLY);
  if (location.file) location.may_grow = false;
  return location;
}

}  // namespace

Locate locate_arriving(Store store, std::shared_ptr<const CurrentShipment> current) {
  return [store = std::move(store), current = std::move(current)](const WantContent& request,
                                                                  const std::string& digest) {
    return locate_in_store(store, *current, request, digest);
  };
}

ShipmentFetch::ShipmentFetch(const StagingLinks& links, Store store, Shipment shipment)
    : links_(links), store_(std::move(store)), shipment_(std::move(shipment)) {
  check_stays_inside(shipment_.name);
  take_locks();
}

// A host asks for a source only while it holds the lock. So it waits only for hosts that asked
// before it, and jobs whose hosts pass files on in opposite orders cannot block each other.
void ShipmentFetch::take_locks() {
  const auto take = [this](const FileLock& lock, FileLock::Kind kind, const char* activity) {
    if (lock.try_take(kind)) return;
    links_.tell(activity);
    lock.take(kind);
  };
  take(no_cleaning_.emplace(store_.cleaning_lock()), FileLock::Kind::shared,
       "waiting for trun clean");
  take(lock_.emplace(store_.shipment_lock(shipment_.name)), FileLock::Kind::exclusive,
       "waiting for another job or host that fetches the same files");
  links_.current->set(shipment_.name);
}

Manifest ShipmentFetch::manifest() {
  if (!shipment_.short_manifest.empty()) return decode_manifest(shipment_.short_manifest);
  fetch({&shipment_.manifest}, Store::Check::content);
  const std::string path = store_.object_path(shipment_.manifest.digest);
  const auto bytes = read_file(path, manifest_bytes_max);
  if (!bytes) throw_errno("cannot read " + path);
  return decode_manifest(*bytes);
}

std::uint64_t ShipmentFetch::fetch(FileList files, Store::Check check, std::uint64_t extra_bytes) {
  std::unordered_set<std::string_view> seen;
  std::erase_if(files, [&](const FileEntry* file) {
    return !S_ISREG(file->mode) || !seen.insert(file->digest).second || store_.has(*file, check);
  });
  ContentReceiver receiver(store_, shipment_.name, [this](std::uint64_t bytes) { count(bytes); });
  store_.require_room(receiver.room_for(files) + extra_bytes, files.size());
  if (files.empty()) return 0;

  progress_ = {.total_bytes = data_bytes_of(files)};
  if (links_.holders.empty()) {
    fetch_from_launcher(receiver, std::move(files));
  } else {
    fetch_from_holders(receiver, std::move(files));
  }
  links_.send(StageProgress{});
  return progress_.total_bytes;
}

void ShipmentFetch::fetch_from_holders(ContentReceiver& receiver, FileList files) {
  for (const ContentLink& holder : links_.holders) {
    files = receiver.fetch(holder, files, false);
    if (files.empty()) return;
  }
  throw Error(ErrorCode::system,
              formatted("none of the job's hosts could send it {}", quote(files.front()->path)),
              "it must reach them on any TCP port; and if they all use a Python environment of "
              "their own, it needs one at the same path");
}

// Another host may stand in for the launcher.
void ShipmentFetch::fetch_from_launcher(ContentReceiver& receiver, FileList files) {
  if (progress_.total_bytes > direct_bytes_max && !std::exchange(has_asked_for_source_, true)) {
    links_.send(NeedsSource{shipment_.name});
    peer_ = links_.sources->take().value_or(std::nullopt);
  }
  links_.tell("");
  if (peer_) files = receiver.fetch(*peer_, files, false);
  if (!files.empty()) peer_.reset();
  for (const bool is_retry : {false, true}) {
    progress_.done_bytes = progress_.total_bytes - data_bytes_of(files);
    files = receiver.fetch(links_.launcher, files, is_retry);
  }
  if (!files.empty()) {
    throw UsageError(
        formatted("{} has changed since trun was started; run again", quote(files.front()->path)));
  }
}

void ShipmentFetch::count(std::uint64_t bytes) {
  progress_.done_bytes += bytes;
  if (Clock::now() - progress_sent_at_ < progress_interval) return;
  progress_sent_at_ = Clock::now();
  links_.send(progress_);
}

}  // namespace trun
