// A host's copy of the project.
#pragma once

#include <sys/stat.h>

#include <set>

#include "base/descriptor.hpp"
#include "orchestrator/files/ledger.hpp"
#include "orchestrator/files/store.hpp"
#include "transport/protocol/agent/startup.hpp"

namespace trun {

/// Brings a work folder up to date, replacing each file in one step. It follows no link, and loses
/// nothing that trun did not put there. While it lives, other jobs may add files but not change
/// any. Every method throws Error.
class WorkFolder {
 public:
  struct Options {
    std::string folder;
    std::string incoming_folder;  ///< Files wait in this new folder until all have arrived.
    bool whole_tree = false;      ///< If so, earlier copies that are no longer listed are removed.
    std::string job_id;
    TellActivity tell;
  };

  WorkFolder(const Options& options, Manifest files);
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  /// Returns the files whose content the folder lacks.
  [[nodiscard]] const std::vector<const FileEntry*>& wanted() const { return wanted_; }
  /// The store must have the wanted files. Nothing changes until all are ready beside the folder.
  /// Afterwards, only the lock is kept.
  [[nodiscard]] Staged commit(const Store& store);

 private:
  enum class Found : std::uint8_t { nothing, current, outdated, foreign };

  void lock(short type, off_t start) const;
  void lock_folder() const;
  void require_no_other_job(const std::string& name) const;
  [[nodiscard]] std::string path_of(const std::string& name) const {
    return result_.folder + "/" + name;
  }
  [[nodiscard]] std::string incoming(std::uint32_t index);
  void discard_incoming();
  /// Returns false also if the way there leads through a link.
  [[nodiscard]] bool look_up(const std::string& name, struct stat& status);
  /// Enters a current file in the ledger.
  [[nodiscard]] Found find(const FileEntry& file, Ledger& ledger);

  void survey(Ledger& ledger);
  void take_in(const Store& store);
  void replace_files(Ledger& ledger);
  void remove_dropped(Ledger& ledger);
  void install(std::uint32_t index, Ledger& ledger);
  void make_way(const std::string& name);
  void set_aside(const std::string& name);

  Staged result_;
  Manifest files_;
  std::string incoming_folder_;
  bool whole_tree_;
  TellActivity tell_;
  off_t job_byte_;
  Descriptor top_;  ///< Files are looked up from here, which is quicker than by their whole paths.
  Descriptor lock_file_;
  std::vector<std::uint32_t> missing_;
  std::vector<const FileEntry*> wanted_;
  std::set<std::string> real_folders_;
  bool has_incoming_folder_ = false;
};

}  // namespace trun
