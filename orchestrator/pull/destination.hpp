// The folder into which `trun pull` puts the files of all of a job's hosts.
#pragma once

#include <set>

#include "orchestrator/files/ledger.hpp"
#include "orchestrator/files/store.hpp"

namespace trun {

/// It follows no link, and replaces only a file that it wrote for the same host and that nobody
/// has changed since. Every method throws Error.
class Destination {
 public:
  /// This stands for the host of a generation's files, which replace those of any host.
  static constexpr const char* checkpoint_owner = "checkpoint";

  /// One of a host's files, and where it is to go.
  struct Arrival {
    std::string host;
    const FileEntry* file;
    std::string path;
    bool may_have_grown = false;  ///< The file here may be the start of the new one.
  };

  /// Makes the folder if need be, and keeps other pulls out of it.
  explicit Destination(std::string folder);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;

  /// Notes the job that is being pulled. Returns the one before, if that was another.
  [[nodiscard]] std::optional<std::string> switch_to(const std::string& job) const;

  /// Content waits here until it is installed, and after a pull that broke off.
  [[nodiscard]] const Store& store() const { return store_; }
  [[nodiscard]] std::string path_of(const std::string& path) const { return folder_ + "/" + path; }

  /// Returns nothing if the file is there already, or is to come from another host. Where its own
  /// path is taken, it gets one with ".from-HOST". Hosts that come earlier have the first choice.
  [[nodiscard]] std::optional<Arrival> place(const std::string& host, const FileEntry& file);
  /// The store must have the content. With `is_last_use`, it is moved out of there.
  void install(const Arrival& arrival, bool is_last_use);
  /// Saves what was installed, and forgets the places that were given out. Returns false if git may
  /// see the files, because the folder has a .gitignore of the user's.
  bool commit();
  void discard_stored_content() const;

 private:
  enum class Fit : std::uint8_t { free, grown, present, taken };

  [[nodiscard]] Ledger& ledger_of(const std::string& host);
  /// Returns the length of the first folder on the way to `path` that is something else, or 0.
  [[nodiscard]] std::size_t find_obstacle(const std::string& path) const;
  void take_over(const std::string& path);
  [[nodiscard]] Fit fit(const std::string& host, const FileEntry& file, const std::string& path);
  /// Returns false unless the file here is the start of the stored one, and has been completed.
  [[nodiscard]] bool append_in_place(const Arrival& arrival) const;
  [[nodiscard]] bool hide_from_git_and_syncs() const;

  std::string folder_;
  std::string state_folder_;
  Store store_;
  bool is_all_ours_;
  FileLock lock_;
  std::map<std::string, Ledger> ledgers_;
  std::map<std::string, const FileEntry*> given_out_;
};

}  // namespace trun
