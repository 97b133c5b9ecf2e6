// The trees that this machine offers to others, and where their content lies.
#pragma once

#include <memory>
#include <mutex>

#include "orchestrator/files/block_reader.hpp"
#include "orchestrator/files/listing.hpp"
#include "orchestrator/files/store.hpp"

namespace trun {

/// Only content that a manifest lists can be had from here.
class OfferedFiles {
 public:
  OfferedFiles() = default;
  OfferedFiles(const OfferedFiles&) = delete;
  OfferedFiles& operator=(const OfferedFiles&) = delete;
  ~OfferedFiles();

  /// This replaces an earlier tree of the same name. Throws Error.
  Shipment add(const std::string& name, Manifest manifest, Sources sources);

  /// Copies what the store lacks of a tree, so that later edits do not change what is offered.
  /// Where the store cannot be written, the originals go on serving.
  void take_snapshot(const std::string& name, const Store& store);

  /// A head has no trees, and offers what its host's store has.
  void offer_whole(Store store) { whole_store_ = std::move(store); }

  [[nodiscard]] const Manifest& manifest(const std::string& name) const {
    return trees_.at(name)->manifest;
  }
  [[nodiscard]] std::uint64_t total_bytes() const { return total_bytes_; }

  /// Once all trees are added, any thread may call this.
  [[nodiscard]] Location locate(const WantContent& request, const std::string& digest) const;

 private:
  struct Tree {
    Manifest manifest;
    Sources sources;
    std::string manifest_digest;
    Descriptor manifest_file;
    std::once_flag is_indexed;
    std::vector<const FileEntry*> by_digest;
  };

  std::map<std::string, std::unique_ptr<Tree>> trees_;
  std::uint64_t total_bytes_ = 0;
  std::optional<Store> whole_store_;
  std::optional<Store> snapshots_;
  std::string pin_path_;
  std::optional<FileLock> pin_;
};

}  // namespace trun
