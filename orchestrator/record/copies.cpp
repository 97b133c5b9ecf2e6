#include "orchestrator/record/copies.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/digest.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/record/control_port.hpp"
#include "orchestrator/record/json.hpp"

namespace trun {
namespace {

constexpr std::size_t copied_file_bytes_max = std::size_t{64} << 20;
constexpr std::uint64_t log_answer_bytes_max = std::uint64_t{8} << 20;
constexpr std::uint64_t log_end_bytes = 4096;
constexpr Duration voter_patience = 1s;
constexpr Duration stacks_patience = 60s;

void check_record_name(const std::string& job, const std::string& name) {
  const auto is_plain = [](std::string_view part) {
    return !part.empty() && !part.starts_with('.') &&
           std::ranges::all_of(part, [](unsigned char letter) {
             return std::isalnum(letter) != 0 || letter == '.' || letter == '-';
           });
  };
  const auto parts = split(name, '/');
  if (!is_plain(job) || parts.size() > 2 || !std::ranges::all_of(parts, is_plain)) {
    throw ProtocolError(formatted("{} is no file of a record", quote(job + "/" + name)));
  }
}

std::optional<std::string> ask_socket(const std::string& name, std::string_view request,
                                      Duration patience) {
  const ControlClient client(name);
  client.send(request);
  return client.await_answer(patience);
}

RecordCopy read_record_copy(const std::string& job, std::uint32_t first_attempt) {
  // A voter writes the record before it ends, so it is asked first.
  RecordCopy copy{role_of_voter(job)};
  const std::string folder = RecordPaths(job).folder;
  std::vector<std::string> names{"submission.json", "job.json"};
  for (const std::string& name : list_folder(folder)) {
    const auto attempt = parse_unsigned(split(name, '-').back());
    if (name.starts_with("attempt-") && attempt >= first_attempt)
      names.push_back(name + "/ranks.json");
  }
  for (const std::string& name : names) {
    if (auto text = read_file(formatted("{}/{}", folder, name), copied_file_bytes_max)) {
      copy.files[name] = std::move(*text);
    }
  }
  if (copy.role == VoterRole::head)
    copy.live_ranks = ask_socket(job, control::ranks, 500ms).value_or("");
  return copy;
}

std::vector<std::string> log_names(const std::string& job,
                                   const std::vector<std::uint32_t>& attempts) {
  std::vector<std::string> names{"launcher.log", "events.log"};
  for (const std::uint32_t attempt : attempts) {
    for (const std::string& name : list_folder(RecordPaths(job).attempt_folder(attempt))) {
      if (name.ends_with(".log") || name.ends_with(".times") || name == "stacks.txt" ||
          name == "samples.json") {
        names.push_back(formatted("attempt-{}/{}", attempt, name));
      }
    }
  }
  return names;
}

std::string read_range(int file, std::uint64_t offset, std::uint64_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

std::uint64_t size_of_file(int file) {
  return static_cast<std::uint64_t>(std::max<off_t>(::lseek(file, 0, SEEK_END), 0));
}

std::string digest_before(int file, std::uint64_t end) {
  const std::uint64_t size = std::min(end, log_end_bytes);
  return digest_of(read_range(file, end - size, size));
}

}  // namespace

VoterRole role_of_voter(const std::string& job) {
  const ControlClient voter(control::of_voter(job));
  if (!voter) return VoterRole::gone;
  voter.send(control::role);
  const std::string answer = voter.await_answer(voter_patience).value_or("");
  const auto* name = std::ranges::find(control::role_names, answer);
  if (answer.empty() || name == control::role_names.end()) return VoterRole::silent;
  return static_cast<VoterRole>(name - control::role_names.begin());
}

RecordCopies read_record_copies(const ReadRecords& request) {
  RecordCopies copies;
  for (const auto& [job, first_attempt] : request.jobs)
    copies.jobs[job] = read_record_copy(job, first_attempt);
  if (!request.jobs.empty()) return copies;
  for (const std::string& job : list_job_ids()) {
    if (is_regular_file(RecordPaths(job).submission_file()))
      copies.jobs[job] = read_record_copy(job, 0);
  }
  return copies;
}

LogPieces read_logs(const ReadLogs& request) {
  const RecordPaths paths(request.job);
  LogPieces answer{.has_record = is_folder(paths.folder)};
  std::uint64_t room = log_answer_bytes_max;
  for (const std::string& name : log_names(request.job, request.attempts)) {
    const Descriptor file = open_file(paths.folder + "/" + name, O_RDONLY);
    if (!file) continue;
    const auto known = request.known.find(name);
    const bool goes_on = known != request.known.end() &&
                         digest_before(file.get(), known->second.size) == known->second.digest;
    const std::uint64_t offset = goes_on ? known->second.size : 0;
    const std::uint64_t size = std::max(size_of_file(file.get()), offset);
    const std::uint64_t taken = std::min(size - offset, room);
    room -= taken;
    answer.bytes_left += size - offset - taken;
    if (taken > 0) answer.pieces.push_back({name, offset, read_range(file.get(), offset, taken)});
  }
  return answer;
}

JobAnswer ask_job(const AskJob& request) {
  if (request.request == control::stacks)
    return {ask_socket(request.job, request.request, stacks_patience)};
  return {ask_socket(control::of_voter(request.job), request.request, voter_patience)};
}

void store_record_files(const std::string& job, const Variables& files) {
  const std::string folder = RecordPaths(job).folder;
  const auto store = [&](const std::string& name, const std::string& text) {
    check_record_name(job, name);
    const std::string path = formatted("{}/{}", folder, name);
    if (read_file(path, copied_file_bytes_max) == text) return;
    if (!replace_file(path, text)) throw_errno("cannot write " + path);
  };
  // A job without its submission would pass for lost, and a final one is never refreshed.
  const bool is_new = !is_regular_file(RecordPaths(job).submission_file());
  for (const auto& [name, text] : files) {
    if (contains(name, "/") || (is_new && name == "submission.json")) store(name, text);
  }
  for (const char* name : {"job.json", "submission.json"}) {
    if (files.contains(name)) store(name, files.at(name));
  }
}

void end_without_head(Record& record, State state) {
  JobStatus& status = record.status;
  status.state = state;
  status.waiting.reset();
  for (RankStatus& rank : status.ranks) {
    if (!has_ended(rank.state)) rank.state = State::lost;
  }
  const std::string why = describe_lack_of_head(record);
  status.failure =
      state == State::stopped
          ? Failure{FailureKind::interrupted, exit_status::signal_base + SIGTERM,
                    "stopped by trun stop; " + why}
          : Failure{FailureKind::host, exit_status::host, why, {}, record.submission.value().head};
  status.exit_code = status.failure->exit_code;
  record.updated = wall_time();
  Variables files{{"job.json", job_file_text(record)},
                  {"submission.json", submission_file_text(record.submission.value())}};
  if (record.world_size > 0)
    files[formatted("attempt-{}/ranks.json", status.attempt)] = ranks_file_text(record);
  store_record_files(record.id, files);
}

ReadLogs request_for_logs(const std::string& job, std::vector<std::uint32_t> attempts) {
  ReadLogs request{job, std::move(attempts)};
  for (const std::string& name : log_names(job, request.attempts)) {
    const Descriptor file = open_file(RecordPaths(job).folder + "/" + name, O_RDONLY);
    const std::uint64_t size = file ? size_of_file(file.get()) : 0;
    if (size > 0) request.known[name] = {size, digest_before(file.get(), size)};
  }
  return request;
}

void store_log_pieces(const std::string& job, const std::vector<LogPiece>& pieces) {
  for (const LogPiece& piece : pieces) {
    check_record_name(job, piece.name);
    const std::string path = RecordPaths(job).folder + "/" + piece.name;
    make_folders(parent_folder(path), 0700);
    const Descriptor file = open_file(path, O_WRONLY | O_CREAT);
    const auto offset = static_cast<off_t>(piece.offset);
    // Another command may be copying the same log, so only one that begins anew is cut.
    if (!file || ::lseek(file.get(), offset, SEEK_SET) < 0 || !write_all(file.get(), piece.bytes) ||
        (offset == 0 && ::ftruncate(file.get(), static_cast<off_t>(piece.bytes.size())) != 0)) {
      throw_errno("cannot write " + path);
    }
  }
}

}  // namespace trun
