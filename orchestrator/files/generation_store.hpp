// What one host keeps of one job's checkpoints. docs/records.md describes the folder.
#pragma once

#include <mutex>
#include <set>

#include "orchestrator/files/store.hpp"
#include "transport/protocol/agent/checkpoints.hpp"

namespace trun {

/// Returns the folder in which hosts keep a job's checkpoints, each in a folder of its own.
[[nodiscard]] std::string checkpoints_of_job(const std::string& data_folder,
                                             const std::string& job);

/// Returns the committed generations that any host has left in this data folder, oldest first.
[[nodiscard]] std::vector<Generation> read_generations(const std::string& data_folder,
                                                       const std::string& job);
/// Returns where any host has left a file's content in this data folder.
[[nodiscard]] std::optional<std::string> find_content(const std::string& data_folder,
                                                      const std::string& job,
                                                      const FileEntry& file);

/// Drops all but the last generation of each job that has ended.
void trim_generations(const std::string& data_folder, StoreCleaned& cleaned);

/// One thread may capture while another collects and commits. Methods that write throw Error.
class GenerationStore {
 public:
  GenerationStore(std::string data_folder, std::string job, HostIndex host);

  [[nodiscard]] const Store& store() const { return store_; }
  /// Hosts that share the data folder get the same text.
  [[nodiscard]] std::string disk() const;

  /// Frees what only the captures that are not named still need.
  void begin_capture(std::uint64_t serial, const std::vector<std::uint64_t>& still_needed);
  /// Keeps content for the current capture, also if it is still to be admitted.
  void hold(const std::string& digest);

  /// Keeps the generation's content from now on, and links in what an earlier job has of it.
  void announce(Generation generation, const std::string& earlier_job);
  [[nodiscard]] std::shared_ptr<const Generation> announced() const;
  [[nodiscard]] std::vector<std::uint8_t> holding() const;
  /// Waits until all that is here of the announced generation is on the disk.
  void sync();
  void commit(const std::vector<std::uint32_t>& kept);

 private:
  void free_unused();

  std::string data_folder_;
  std::string job_;
  std::string folder_;
  Store store_;
  FileLock in_use_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::set<std::string>> captures_;
  std::shared_ptr<const Generation> announced_ = std::make_shared<Generation>();
  std::map<std::uint32_t, std::set<std::string>> committed_;
};

}  // namespace trun
