// Copies the record of a submitted job from a host to another machine.
#pragma once

#include "orchestrator/record/store.hpp"
#include "transport/protocol/agent/submit.hpp"

namespace trun {

/// An attempt's folder has a file of this name if no host has more of its logs.
inline constexpr const char* whole_logs_marker = "logs-are-here";

// These answer on a host. They block.
[[nodiscard]] RecordCopies read_record_copies(const ReadRecords& request);
[[nodiscard]] LogPieces read_logs(const ReadLogs& request);
[[nodiscard]] JobAnswer ask_job(const AskJob& request);

/// Asks the job's voter on this machine.
[[nodiscard]] VoterRole role_of_voter(const std::string& job);

/// Writes the files, the job's last. Throws ProtocolError for a name that is no record's, and
/// Error.
void store_record_files(const std::string& job, const Variables& files);
/// Ends a submitted job that has no head, as `stopped` or as `lost`, and stores its record.
void end_without_head(Record& record, State state);
/// Returns the request for what this machine lacks of these attempts.
[[nodiscard]] ReadLogs request_for_logs(const std::string& job,
                                        std::vector<std::uint32_t> attempts);
/// Throws as store_record_files does.
void store_log_pieces(const std::string& job, const std::vector<LogPiece>& pieces);

}  // namespace trun
