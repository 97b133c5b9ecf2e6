#include "orchestrator/files/offered_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/digest.hpp"
#include "base/secret.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t short_manifest_bytes_max = std::size_t{16} << 10;

}  // namespace

OfferedFiles::~OfferedFiles() {
  if (!pin_) return;
  pin_.reset();
  try {
    // After a fork, the other process may still hold the pin.
    if (FileLock(pin_path_).try_take(FileLock::Kind::exclusive)) ::unlink(pin_path_.c_str());
  } catch (const Error&) {
    return;  // A pin that nobody holds keeps nothing.
  }
}

Shipment OfferedFiles::add(const std::string& name, Manifest manifest, Sources sources) {
  Tree& tree = *(trees_[name] = std::make_unique<Tree>());
  std::string bytes = encode_manifest(manifest);
  total_bytes_ += bytes.size();
  for (const FileEntry& file : manifest) total_bytes_ += file.data_bytes;
  tree.manifest = std::move(manifest);
  tree.sources = std::move(sources);
  tree.manifest_digest = digest_of(bytes);
  Shipment shipment{.name = name,
                    .manifest = {.path = "the list of files",
                                 .mode = S_IFREG | S_IRUSR,
                                 .size = bytes.size(),
                                 .data_bytes = bytes.size(),
                                 .digest = tree.manifest_digest}};
  if (bytes.size() <= short_manifest_bytes_max) {
    shipment.short_manifest = std::move(bytes);
    return shipment;
  }
  tree.manifest_file = memory_file(bytes);
  return shipment;
}

void OfferedFiles::take_snapshot(const std::string& name, const Store& store) try {
  const Tree& tree = *trees_.at(name);
  const FileLock no_cleaning(store.cleaning_lock());
  no_cleaning.take(FileLock::Kind::shared);
  pin_path_ = formatted("{}/{}", store.pins_folder(), random_hex(8));
  pin_.emplace(pin_path_).take(FileLock::Kind::shared);
  if (!write_all(pin_->descriptor(), encode_manifest(tree.manifest))) return;
  snapshots_ = store;
  for (const FileEntry& file : tree.manifest) {
    if (!S_ISREG(file.mode) || store.has(file, Store::Check::seal)) continue;
    store.require_room(file.size, 1);
    // A host will notice a file that has changed already.
    static_cast<void>(store.add_copy(source_of(tree.sources, file.path), file));
  }
} catch (const Error&) {
  return;
}

Location OfferedFiles::locate(const WantContent& request, const std::string& digest) const {
  const auto named = trees_.find(request.shipment);
  if (named == trees_.end()) {
    return {whole_store_ ? open_file(whole_store_->object_path(digest), O_RDONLY) : Descriptor()};
  }
  Tree& tree = *named->second;
  if (digest == tree.manifest_digest) {
    return {Descriptor(::fcntl(tree.manifest_file.get(), F_DUPFD_CLOEXEC, 0))};
  }
  std::call_once(tree.is_indexed, [&] {
    for (const FileEntry& file : tree.manifest) {
      if (S_ISREG(file.mode)) tree.by_digest.push_back(&file);
    }
    std::ranges::sort(tree.by_digest, {}, &FileEntry::digest);
  });
  const auto found = std::ranges::lower_bound(tree.by_digest, digest, {}, &FileEntry::digest);
  if (found == tree.by_digest.end() || (*found)->digest != digest) return {};
  const FileEntry& file = **found;
  const Store::Check check = request.is_retry ? Store::Check::content : Store::Check::seal;
  const std::string path = snapshots_ && snapshots_->has(file, check)
                               ? snapshots_->object_path(digest)
                               : source_of(tree.sources, file.path);
  return {open_file(path, O_RDONLY | O_NONBLOCK)};
}

}  // namespace trun
