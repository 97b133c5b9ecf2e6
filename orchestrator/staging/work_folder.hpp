#pragma once

#include <sys/stat.h>

#include <set>

#include "orchestrator/staging/ledger.hpp"
#include "transport/agent_messages.hpp"
#include "transport/descriptor.hpp"

namespace trun {

/// Brings a work folder up to date, replacing each file in one step. It follows no link, and loses
/// nothing that trun did not put there. While it lives, other jobs may add files but not change
/// any. Every method throws Error.
class WorkFolder {
 public:
  /// With `whole_tree`, what trun copied earlier and is not among `files` is removed.
  WorkFolder(std::string folder, std::vector<ProjectFile> files, bool whole_tree,
             std::string_view job_id);
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  /// The files to be sent. Empty once the folder is ready.
  [[nodiscard]] const std::set<std::uint32_t>& wanted() const { return wanted_; }
  void receive(const FileChunk& chunk);
  [[nodiscard]] const Staged& result() const { return result_; }

 private:
  enum class Found : std::uint8_t { nothing, current, outdated, foreign };

  void lock(short type, off_t start) const;
  void require_no_other_job(const std::string& name) const;
  [[nodiscard]] std::string path_of(const std::string& name) const {
    return result_.folder + "/" + name;
  }
  [[nodiscard]] std::string incoming(std::uint32_t index);
  void discard_incoming();
  /// False also if the way there leads through a link.
  [[nodiscard]] bool look_up(const std::string& name, struct stat& status);
  /// Enters a current file in the ledger.
  [[nodiscard]] Found find(const ProjectFile& file, Ledger& ledger);

  void survey(Ledger& ledger);
  void commit(Ledger& ledger);
  void remove_dropped(Ledger& ledger);
  void install(std::uint32_t index, Ledger& ledger);
  void make_way(const std::string& name);
  void set_aside(const std::string& name);

  Staged result_;
  std::vector<ProjectFile> files_;
  bool whole_tree_;
  off_t job_byte_;
  Descriptor lock_file_;
  std::vector<std::uint32_t> missing_;
  std::set<std::uint32_t> wanted_;
  std::set<std::string> real_folders_;
  std::string incoming_folder_;
  Descriptor receiving_;
};

}  // namespace trun
