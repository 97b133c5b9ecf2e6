// The messages that hand a job to its hosts, and by which any later trun asks them about it. The
// agent that answers is the asker's own build. It reads the record and asks the job's sockets,
// and those two have versions.
#pragma once

#include "transport/protocol/agent/common.hpp"
#include "transport/protocol/frames.hpp"

namespace trun {

/// Starts a voter that outlives the agent, and is answered by VoterStarted.
struct StartVoter {
  static constexpr Lane lane = Lane::bulk;
  std::string description{};
  std::uint64_t id = 0;
  std::string address{};
  std::uint16_t port = 0;
  std::string folder{};       ///< This is the job's folder on the host.
  std::string data_folder{};  ///< The agent enters where the host's store is.
  TRUN_FIELDS(description, id, address, port, folder, data_folder)
};

struct VoterStarted {
  std::optional<Error> problem{};
  TRUN_FIELDS(problem)
};

/// Asks for records of submitted jobs, and is answered by RecordCopies.
struct ReadRecords {
  /// Each job has the first attempt that is wanted. Without any, all jobs are wanted.
  std::map<std::string, std::uint32_t> jobs{};
  TRUN_FIELDS(jobs)
};

/// What a host's voter says of itself.
enum class VoterRole : std::uint8_t { gone, silent, headless, follower, head };

struct RecordCopy {
  VoterRole role = VoterRole::gone;
  Variables files{};         ///< Each name runs from the record's folder.
  std::string live_ranks{};  ///< The head's launcher gives a fresher ranks.json.
  TRUN_FIELDS(role, files, live_ranks)
};

struct RecordCopies {
  static constexpr Lane lane = Lane::bulk;
  std::map<std::string, RecordCopy> jobs{};
  TRUN_FIELDS(jobs)
};

struct LogEnd {
  std::uint64_t size = 0;
  std::string digest{};  ///< This is of the last bytes, and shows a log that has been rewritten.
  TRUN_FIELDS(size, digest)
};

/// Asks for what is new in a job's logs, and is answered by LogPieces.
struct ReadLogs {
  std::string job{};
  std::vector<std::uint32_t> attempts{};
  std::map<std::string, LogEnd> known{};
  TRUN_FIELDS(job, attempts, known)
};

struct LogPiece {
  std::string name{};
  std::uint64_t offset = 0;  ///< The file ends with this piece.
  std::string bytes{};
  TRUN_FIELDS(name, offset, bytes)
};

struct LogPieces {
  static constexpr Lane lane = Lane::bulk;
  std::vector<LogPiece> pieces{};
  std::uint64_t bytes_left = 0;
  bool has_record = true;
  TRUN_FIELDS(pieces, bytes_left, has_record)
};

/// Passes a request to the job's voter on this host, or for stacks to its launcher. It is answered
/// by JobAnswer.
struct AskJob {
  std::string job{};
  std::string request{};
  TRUN_FIELDS(job, request)
};

struct JobAnswer {
  static constexpr Lane lane = Lane::bulk;
  std::optional<std::string> text{};
  TRUN_FIELDS(text)
};

}  // namespace trun
