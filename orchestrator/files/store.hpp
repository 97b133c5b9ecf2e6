// A machine's files, kept by their content. docs/records.md describes the folder.
#pragma once

#include "base/file_lock.hpp"
#include "base/process.hpp"
#include "orchestrator/files/manifest.hpp"

namespace trun {

/// Returns the folder that holds the store and the work folders, for a process with these
/// variables. Throws Error if the account has none.
[[nodiscard]] std::string data_folder(const Environment& environment);

/// A stored file is read-only and sealed: the fraction of a second in its time of modification is
/// a checksum of its digest, size and whole seconds. Any write breaks the seal, so one stat tells
/// that a file is intact, under whichever of its hard links. Returns false with errno set.
bool seal(int file, const FileEntry& entry);
[[nodiscard]] bool is_sealed(const struct stat& status, std::string_view digest);

/// Any thread and any process may use a store at any time. Methods that write throw Error.
class Store {
 public:
  enum class Check : std::uint8_t { seal, content };

  /// Nothing is made until something is written.
  explicit Store(const std::string& data_folder) : folder_(data_folder + "/store-v1") {}

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::string object_path(std::string_view digest) const;
  /// A shipment's files grow here as they arrive. Only the holder of its lock may write them.
  [[nodiscard]] std::string partial_folder(std::string_view shipment) const;
  [[nodiscard]] std::string shipment_lock(std::string_view shipment) const;
  [[nodiscard]] std::string environments_folder() const { return folder_ + "/environments"; }
  /// Each file here holds a manifest whose content must stay for as long as the file is locked.
  [[nodiscard]] std::string pins_folder() const { return folder_ + "/pins"; }
  /// A file here says, for as long as it is locked, that a host is ready for a submitted job.
  [[nodiscard]] std::string ready_folder() const { return folder_ + "/ready"; }
  /// Cleaning takes this lock exclusively, and whoever counts on unlinked content shares it.
  [[nodiscard]] std::string cleaning_lock() const { return folder_ + "/lock"; }

  /// A damaged file counts as absent.
  [[nodiscard]] bool has(const FileEntry& entry, Check check) const;
  /// Takes in a file of the same file system, whose content the caller has checked.
  void admit(Descriptor file, const std::string& path, const FileEntry& entry) const;
  /// Returns false if `source` no longer has the entry's content.
  [[nodiscard]] bool add_copy(const std::string& source, const FileEntry& entry) const;

  /// Makes a new file, whose mode and time are still the caller's to set. Returns an empty
  /// descriptor with errno set.
  [[nodiscard]] Descriptor copy_out(const FileEntry& entry, const std::string& target) const;
  /// Makes a new sealed file, as a hard link where one will do. Returns false with errno set.
  [[nodiscard]] bool link_out(const FileEntry& entry, const std::string& target) const;

  [[nodiscard]] std::uint64_t free_bytes() const;
  /// Throws Error, with advice, unless the store's disk has this much room.
  void require_room(std::uint64_t bytes, std::uint64_t files) const;

 private:
  std::string folder_;
};

}  // namespace trun
