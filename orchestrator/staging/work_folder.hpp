// A host's end of copying files.
#pragma once

#include "transport/agent_messages.hpp"
#include "transport/descriptor.hpp"

namespace trun {

/// Where a host's ranks start, and with what command.
struct StartingPoint {
  std::string folder;
  std::vector<std::string> command;
  bool needs_copy = false;  ///< Then `folder` is the work folder, which may not exist yet.
  std::string note{};
};

/// Throws Error for a missing `workdir` or a copy that differs.
[[nodiscard]] StartingPoint choose_starting_point(const Survey& survey);

/// Brings a work folder up to date, replacing each file in one step. While it lives, other jobs may
/// add files there but not change any. Every method throws Error.
class WorkFolder {
 public:
  WorkFolder(std::string folder, std::vector<ProjectFile> files, std::string_view job_id);
  WorkFolder(const WorkFolder&) = delete;
  WorkFolder& operator=(const WorkFolder&) = delete;
  ~WorkFolder();

  /// The files to be sent. Empty once the folder is ready.
  [[nodiscard]] const std::vector<std::uint32_t>& wanted() const { return wanted_; }
  void receive(const FileChunk& chunk);

 private:
  void lock(short type, off_t start) const;
  [[nodiscard]] bool other_job_runs_here() const;
  [[nodiscard]] bool is_current(const ProjectFile& file) const;
  void commit();

  std::string folder_;
  std::vector<ProjectFile> files_;
  off_t job_byte_;
  Descriptor lock_file_;
  std::vector<std::uint32_t> wanted_;
  std::map<std::uint32_t, std::string> temporaries_;
  Descriptor receiving_;
};

}  // namespace trun
