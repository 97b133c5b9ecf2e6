#include "orchestrator/launcher/record_keeping.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/process.hpp"
#include "orchestrator/record/copies.hpp"

namespace trun {

Record first_record_of(const JobSpec& spec, const LaunchOptions& options) {
  std::vector<std::string> command = spec.command;
  std::ranges::replace(command, role_separator, ";");
  return {.id = spec.id,
          .name = spec.name,
          .command = std::move(command),
          .folder = spec.project.folder,
          .launcher_host = machine_name(),
          .launcher_pid = ::getpid(),
          .started = wall_time(),
          .updated = wall_time(),
          .log_bytes_max = options.console.log_bytes_max,
          .status = {},
          .via_openssh = options.dial.via == Via::ssh,
          .via_exec = options.dial.exec_words,
          .has_transcripts = options.console.has_transcripts};
}

RecordKeeping::RecordKeeping(const JobSpec& spec, const Job& job, const LaunchOptions& options,
                             std::function<void(const std::string&)> warn)
    : job_(job),
      head_(options.head),
      constant_(options.first_record.value_or(first_record_of(spec, options))) {
  if (spec.dry_run || spec.launch == Launch::handing_over) return;
  recorder_.emplace(spec.id, head_ != nullptr, std::move(warn));
}

Record RecordKeeping::record_of(const JobStatus& status) const {
  Record record = constant_;
  record.updated = wall_time();
  record.world_size = static_cast<std::uint32_t>(status.ranks.size());
  if (!status.ranks.empty() && !job_.plan().nodes.empty()) {
    record.host_count = static_cast<std::uint32_t>(job_.plan().nodes.size());
  }
  record.status = status;
  return record;
}

void RecordKeeping::sample(const JobStatus& status) {
  if (!recorder_) return;
  const WallTime now = wall_time();
  const bool is_over = has_ended(status.state) || status.verdict;
  sampler_.observe(status, now);
  if (is_over ? sampler_.has_news() : sampler_.is_due(now))
    recorder_->save_samples(status.attempt, sampler_.take(now));
}

void RecordKeeping::save(const JobStatus& status) {
  sample(status);
  if (head_ != nullptr) {
    published_ = head_->publish(record_of(status), job_.usual_plan());
  } else if (recorder_) {
    recorder_->update(record_of(status));
  }
}

void RecordKeeping::update() {
  sample(job_.status());
  if (revision_ == job_.revision() || (head_ != nullptr && job_.finished())) return;
  revision_ = job_.revision();
  save(job_.status());
}

void RecordKeeping::when_committed(Callback deed) {
  if (deeds_.empty() && committed_ >= published_) {
    deed();
  } else {
    deeds_.emplace_back(published_, std::move(deed));
  }
}

void RecordKeeping::note_committed(std::uint64_t serial) {
  committed_ = serial;
  while (!deeds_.empty() && deeds_.front().first <= committed_) {
    const Callback deed = std::move(deeds_.front().second);
    deeds_.pop_front();
    deed();
  }
}

std::string RecordKeeping::log_folder() const {
  return recorder_ ? recorder_->log_folder(job_.status().attempt) : "";
}

void RecordKeeping::begin_attempt() {
  if (head_ != nullptr) {
    recorder_.value().save_mark(job_.status().attempt, whole_logs_marker);
    update();
  } else if (recorder_) {
    // Once a rank runs, `last` must mean this job and not the one before it.
    recorder_->await_first_update();
  }
}

}  // namespace trun
