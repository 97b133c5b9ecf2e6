// Runs a job from this machine.
#pragma once

#include "orchestrator/job/events.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/launcher/head_link.hpp"
#include "orchestrator/output/console.hpp"
#include "transport/connect/dialer.hpp"

namespace trun {

struct LaunchOptions {
  DialOptions dial;
  ConsoleOptions console;
  bool quiet = false;    ///< If so, trun itself prints only errors.
  bool verbose = false;  ///< If so, trun says each step that it takes.
  int input_descriptor = 0;
  /// If the job fails with this status, a rank has already said why, and trun adds no verdict.
  std::optional<int> status_explained_by_ranks;
  /// This is called once, when the ranks run or the job is queued, and the record says so, with the
  /// file for trun's further words.
  std::function<void(const std::string& log_path)> on_started;
  /// For a job that is handed over, this returns each ready host's order.
  std::function<std::vector<StartVoter>(const action::HandOver&)> make_voters;
  HeadLink* head = nullptr;  ///< This is set for the head of a submitted job.
  /// A head adds to this record of the job. It names the launch machine.
  std::optional<Record> first_record;
  std::string head_folder;  ///< This is the job's folder on the head's host.
  std::set<HostIndex> silent_hosts;
};

struct LaunchResult {
  int exit_status = 0;
  Plan plan;
};

/// Runs a job to its end, or for a dry run up to its plan, and says all there is to say about it.
/// Throws UsageError, having started nothing, for a request that cannot be met.
[[nodiscard]] LaunchResult launch(const JobSpec& spec, const LaunchOptions& options);

}  // namespace trun
