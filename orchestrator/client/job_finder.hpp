// Finds jobs for the commands that look at them, wherever their launchers are.
#pragma once

#include "orchestrator/client/record_poll.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {

/// How a command is to reach the hosts of submitted jobs.
struct Reach {
  std::vector<Host>
      hosts{};  ///< If there are any, their jobs are found too, and they log in as listed.
  DialOptions dial{};
};

/// Returns `dial`, with the way that the job took unless the user has chosen one.
[[nodiscard]] DialOptions dial_for(const Record& record, DialOptions dial);

/// This machine keeps a copy of each submitted job's record and logs, which is brought up to date
/// here. So the commands read every job in the same way. Every method throws Error.
class JobFinder {
 public:
  explicit JobFinder(Reach reach) : reach_(std::move(reach)) {}

  /// Live ranks have their latest usage and lines, which a running job must be asked for.
  enum class Ranks : std::uint8_t { recorded, live };

  /// Takes what find_record does.
  [[nodiscard]] Record find(const std::string& reference, Ranks ranks = Ranks::recorded);
  /// This is quick even if hosts are down, and marks the jobs that it could not refresh.
  [[nodiscard]] RecordListing list();
  /// Sleeps, and keeps the sessions alive meanwhile.
  void pause(Duration time);

  /// Fetches what is new of these attempts' logs. Returns a note for each host that it cannot
  /// reach. It stops early if more than `bytes_max` are left.
  std::vector<std::string> fetch_logs(const Record& record, std::uint32_t first, std::uint32_t last,
                                      std::uint64_t bytes_max = UINT64_MAX);
  /// Passes a request to the head of a submitted job that was just found.
  [[nodiscard]] std::optional<std::string> ask_head(const Record& record,
                                                    const std::string& request);
  /// Passes `stop` to the head, or else to every voter that answers. Returns false if none does.
  bool stop(const Record& record);

 private:
  HostCalls& calls(const Record* record);
  [[nodiscard]] HostIndex index_of(const Record& record, const Host& host);
  [[nodiscard]] JobNews empty_news(const Record& record);
  void discover();
  /// Returns false if the host cannot be reached.
  bool fetch_from(HostIndex host, const Record& record, const std::vector<std::uint32_t>& attempts,
                  std::uint64_t bytes_max);

  Reach reach_;
  std::optional<HostCalls> calls_;
  bool has_discovered_ = false;
  std::map<std::string, JobNews> news_;
  std::map<std::string, std::set<std::string>> holders_;  ///< These listed hosts know each job.
};

}  // namespace trun
