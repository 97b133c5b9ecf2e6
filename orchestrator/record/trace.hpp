// The trace of a job: each step that the launcher takes, with its time. `-v` shows it, and
// events.log keeps it.
#pragma once

#include <deque>

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"

namespace trun {

/// Words the events and actions of a job, and keeps the first and the last of the lines.
///
/// A trace is meant to be attached to a bug report. So it never holds a token, a variable, an
/// argument, a payload or anything that a rank printed.
class Trace {
 public:
  /// The start and the end each keep this much. One line stands for what lay between.
  static constexpr std::size_t part_bytes_max = std::size_t{256} << 10;

  /// `spec` must outlive this.
  Trace(const JobSpec& spec, Instant began) : spec_(spec), began_(began) {}

  /// These return "" for what comes too often to be worth a line, such as output and heartbeats.
  [[nodiscard]] std::string describe(const Event& event) const;
  [[nodiscard]] std::string describe(const Action& action) const;
  [[nodiscard]] static std::string describe_end(const JobStatus& status);

  /// Keeps the step, and returns it with its time.
  std::string add(const std::string& step, Instant now);

  [[nodiscard]] bool has_news() const { return has_news_; }
  /// Returns the whole content of events.log.
  [[nodiscard]] std::string take_text();

 private:
  [[nodiscard]] std::string names_of(const std::vector<HostIndex>& hosts) const;

  const JobSpec& spec_;
  Instant began_;
  std::string head_ = "trun events 1\n";
  std::deque<std::string> tail_;
  std::size_t tail_bytes_ = 0;
  std::size_t lines_dropped_ = 0;
  bool has_news_ = false;
};

}  // namespace trun
