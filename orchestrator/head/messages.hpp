// What a voter is told at its start, and what it and its head's launcher say to each other.
#pragma once

#include "orchestrator/job/spec.hpp"
#include "orchestrator/succession/messages.hpp"

namespace trun {

/// A pool's `--tasks` and `--results`.
struct TaskFiles {
  std::string tasks{};  ///< This is the content.
  std::optional<std::string> results{};
  TRUN_FIELDS(tasks, results)
};

/// Every voter keeps this in memory. It holds the job's secret and variables.
struct JobDescription {
  JobSpec spec{};  ///< Its hosts are left out, because they are the state's members.
  std::optional<TaskFiles> task_files{};
  SharedState first_state{};  ///< This is empty for a host that is added later.
  Duration connect_timeout{};
  TRUN_FIELDS(spec, task_files, first_state, connect_timeout)
};

/// The head tells `trun add` this.
struct Invitation {
  JobDescription description{};
  std::vector<Member> members{};
  std::set<VoterId> answering{};
  std::vector<VoterId> voters{};  ///< This is empty while a change of the state does not count yet.
  std::vector<UseSource> holders{};  ///< A new host finds the job's files at these.
  TRUN_FIELDS(description, members, answering, voters, holders)
};

/// This is the content of SharedState::progress.
struct Progress {
  std::string job_file{};
  std::map<std::uint32_t, std::string> ranks_files{};  ///< These are of the last few attempts.
  std::int32_t exit_code = 0;                          ///< This is of the record's failure.
  std::optional<Plan> usual{};
  WallTime began = 0;  ///< This is by the first head's clock, and is 0 until there is one.
  TRUN_FIELDS(job_file, ranks_files, exit_code, usual, began)
};

/// The first message on a connection to a voter's port.
struct VoterHello {
  VoterId from = 0;
  VoterId to = 0;
  std::uint64_t term_of_head = 0;  ///< If not 0, the connection is to lead to a new agent.
  TRUN_FIELDS(from, to, term_of_head)
};

/// The voter sends this to its launcher whenever it changes.
struct HeadNews {
  std::uint64_t committed = 0;
  bool is_stopped = false;
  std::vector<Member> members{};
  std::set<HostIndex> silent{};
  TRUN_FIELDS(committed, is_stopped, members, silent)
};

struct HeadStart {
  JobDescription description{};
  VoterId self = 0;
  std::uint64_t term = 0;
  std::string folder{};
  std::string data_folder{};
  std::string progress{};
  HeadNews news{};
  TRUN_FIELDS(description, self, term, folder, data_folder, progress, news)
};

/// With serial 0, it only shows that the launcher is alive.
struct Publish {
  std::uint64_t serial = 0;
  std::string progress{};
  bool has_result = false;
  TRUN_FIELDS(serial, progress, has_result)
};

/// This word makes the binary a head. It reads a HeadStart from this descriptor, and talks to its
/// voter on stdin.
inline constexpr const char* head_argument = "--head-launcher";
inline constexpr int head_start_descriptor = 3;
inline constexpr std::size_t description_bytes_max = std::size_t{256} << 20;

}  // namespace trun
