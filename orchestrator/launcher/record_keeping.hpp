// Keeps a running job's record: on this machine, or for a head through its voters.
#pragma once

#include <deque>

#include "orchestrator/job/job.hpp"
#include "orchestrator/launcher/launcher.hpp"
#include "orchestrator/record/recorder.hpp"

namespace trun {

class RecordKeeping {
 public:
  /// The arguments must outlive this. `warn` may be called from any thread.
  RecordKeeping(const JobSpec& spec, const Job& job, const LaunchOptions& options,
                std::function<void(const std::string&)> warn);

  [[nodiscard]] Record record_of(const JobStatus& status) const;
  void save(const JobStatus& status);
  /// Saves the job's status if it has changed. A head's result waits for `save_result`.
  void update();
  void save_result() {
    if (head_ != nullptr) save(job_.status());
  }
  /// Runs the deed once all that was saved counts, and the deeds before it have run.
  void when_committed(Callback deed);
  void note_committed(std::uint64_t serial);

  /// Returns an empty path if no logs are kept.
  [[nodiscard]] std::string log_folder() const;
  void begin_attempt();
  /// Returns null for a job that keeps no record here.
  [[nodiscard]] Recorder* files() { return recorder_ ? &*recorder_ : nullptr; }

 private:
  void sample(const JobStatus& status);

  Sampler sampler_;
  const Job& job_;
  HeadLink* head_;
  Record constant_;
  std::optional<Recorder> recorder_;
  std::uint64_t revision_ = 0;
  std::uint64_t published_ = 0;
  std::uint64_t committed_ = 0;
  std::deque<std::pair<std::uint64_t, Callback>> deeds_;
};

/// Returns the record of a job that is about to begin on this machine.
[[nodiscard]] Record first_record_of(const JobSpec& spec, const LaunchOptions& options);

}  // namespace trun
