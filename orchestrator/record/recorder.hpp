// Writes a job's record to the disk.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "orchestrator/record/samples.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {

/// Keeps a running job's record up to date, from a thread of its own. Each file is replaced in one
/// step, and the last update outlasts a power cut. A record that cannot be written costs one
/// warning, never the job.
class Recorder {
 public:
  /// `warn` is called at most once, from either thread. A head shares the folder with its voter,
  /// and takes no lock.
  Recorder(const std::string& id, bool is_head, std::function<void(const std::string&)> warn);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// Waits until the last update is written.
  ~Recorder();

  /// Returns an empty path if the folder could not be made.
  [[nodiscard]] std::string log_folder(std::uint32_t attempt) const;

  /// Replaces an update of the same attempt that is still waiting.
  void update(Record record);
  void save_stacks(std::uint32_t attempt, std::string text);
  /// Makes an empty file in an attempt's folder.
  void save_mark(std::uint32_t attempt, const std::string& name);
  void save_samples(std::uint32_t attempt, Samples samples);
  void save_trace(std::string text);
  /// Waits a moment for all to be written.
  void flush();
  /// Waits a moment for the first update to be written. Until then, no reader finds the job.
  void await_first_update();

 private:
  struct File {
    std::string path;
    std::function<std::string()> content;
    Durability durability = Durability::cached;
    std::vector<std::string> folders_to_sync{};
  };

  void run();
  void save(File file);
  void give_warning();

  RecordPaths paths_;
  std::function<void(const std::string&)> warn_;
  Descriptor lock_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<File> files_;
  bool writing_ = false;
  bool has_first_update_ = false;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace trun
