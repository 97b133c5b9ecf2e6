#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "orchestrator/record/store.hpp"
#include "transport/descriptor.hpp"

namespace trun {

/// Keeps a running job's record up to date, from a thread of its own. Each file is replaced in one
/// step. A record that cannot be written costs one warning, never the job.
class Recorder {
 public:
  /// `warn` is called at most once, from either thread.
  Recorder(const std::string& id, std::function<void(const std::string&)> warn);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  /// Waits until the last update is written.
  ~Recorder();

  /// Empty if the folder could not be made.
  [[nodiscard]] std::string log_folder(std::uint32_t attempt) const;

  /// Replaces an update of the same attempt that is still waiting.
  void update(Record record);
  void save_stacks(std::uint32_t attempt, std::string text);
  /// Waits a moment for all to be written.
  void flush();

 private:
  void run();
  void save(const std::string& path, std::function<std::string()> content);
  void give_warning();

  RecordPaths paths_;
  std::function<void(const std::string&)> warn_;
  Descriptor lock_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::pair<std::string, std::function<std::string()>>> files_;
  bool writing_ = false;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace trun
