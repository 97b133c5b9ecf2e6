// Remembers the digests of a folder's files, so that unchanged ones are not read again.
#pragma once

#include <sys/stat.h>

#include <map>

#include "transport/protocol/wire.hpp"

namespace trun {

/// A work folder keeps its ledger under this name.
inline constexpr const char* ledger_name = ".trun-files";

/// A folder's files with their digests, kept on disk, so that an untouched file is not read again.
/// In a work folder, it is also the list of what trun has put there.
class Ledger {
 public:
  struct Entry {
    std::string digest{};    ///< This means the same as in FileEntry.
    std::uint32_t type = 0;  ///< These are the S_IFMT bits of the mode.
    std::string stamp{};     ///< While a file's stays the same, so does its content.
    TRUN_FIELDS(digest, type, stamp)
  };

  /// A file that is missing or damaged makes an empty ledger.
  explicit Ledger(std::string path);

  /// Returns what lies at `full_path` now. Its digest is empty if it cannot be read. Otherwise it
  /// can be compared with the ledger's, and with `expected`.
  [[nodiscard]] Entry look_at(const std::string& name, const std::string& full_path,
                              const struct stat& status, std::string_view expected = {}) const;
  [[nodiscard]] const std::map<std::string, Entry>& entries() const { return entries_; }
  void set(const std::string& name, Entry entry);
  void erase(const std::string& name) { changed_ = entries_.erase(name) > 0 || changed_; }
  /// Returns false with errno set.
  bool save();

 private:
  std::string path_;
  std::map<std::string, Entry> entries_;
  bool changed_ = false;
};

}  // namespace trun
