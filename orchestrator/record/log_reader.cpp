#include "orchestrator/record/log_reader.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/output/log_files.hpp"
#include "orchestrator/output/log_gap.hpp"
#include "orchestrator/output/prefix.hpp"
#include "orchestrator/output/terminal.hpp"
#include "orchestrator/plan/plan.hpp"
#include "orchestrator/record/store.hpp"

namespace trun {
namespace {

constexpr off_t block_bytes = 65536;

/// Returns where the last `lines` lines begin.
off_t start_of_tail(int file, std::uint32_t lines) {
  const off_t size = ::lseek(file, 0, SEEK_END);
  std::array<char, block_bytes> block;
  // The last byte is left out: a newline there begins no line.
  for (off_t end = size - 1; lines > 0 && end > 0; end -= block_bytes) {
    const off_t start = std::max<off_t>(end - block_bytes, 0);
    for (ssize_t at = ::pread(file, block.data(), static_cast<std::size_t>(end - start), start);
         at > 0; --at) {
      if (block[static_cast<std::size_t>(at - 1)] == '\n' && --lines == 0) return start + at;
    }
  }
  return lines == 0 ? size : 0;
}

}  // namespace

LogReader::LogReader(const Record& record, std::uint32_t attempt, const LogChoice& choice)
    : folder_(RecordPaths(record.id).attempt_folder(attempt)),
      tail_(choice.tail),
      log_bytes_max_(record.log_bytes_max) {
  const bool is_latest = attempt == record.status.attempt;
  const Plan plan = recorded_plan(
      record.status, is_latest ? record.status.ranks : read_attempt(record.id, attempt));
  shown_ = choice.ranks.value_or(std::vector<bool>(plan.world_size(), true));
  shown_.resize(plan.world_size());
  // A line that is drawn over has no one time.
  const auto redraws = [&](int descriptor) { return !choice.timestamps && can_redraw(descriptor); };
  shares_terminal_ = redraws(STDOUT_FILENO) && same_destination(STDOUT_FILENO, STDERR_FILENO);
  int descriptor = STDOUT_FILENO;
  for (LineAssembler& lines : lines_) {
    lines.set_style({.prefixes = prefixes_of(plan, std::nullopt, shown_, takes_colour(descriptor)),
                     .terminal = redraws(descriptor),
                     .redraws = redraws(descriptor),
                     .hides_transcripts = record.has_transcripts && !choice.ranks});
    ++descriptor;
  }
  if (choice.task) task_.emplace(*choice.task);
  if (!choice.timestamps) return;
  for (const Stream stream : {Stream::out, Stream::err}) times_.emplace_back(folder_, stream);
}

void LogReader::print_new(bool is_last) {
  if (!times_.empty()) print_by_time(is_last);
  if (times_.empty() || is_last) print_by_rank(is_last);
  tail_.reset();
}

void LogReader::print_by_time(bool is_last) {
  while (true) {
    const auto time_of = [](LogTimes& times) {
      return times.peek().value_or(LogTimes::Entry{.milliseconds = UINT64_MAX}).milliseconds;
    };
    const auto next = std::ranges::min_element(times_, {}, time_of);
    const std::optional<LogTimes::Entry> entry = next->peek();
    if (!entry) return;
    const Source source{entry->rank, static_cast<Stream>(next - times_.begin())};
    time_ = last_times_[source] = entry->milliseconds;
    // A copy of a submitted job's record may have a time before it has the line.
    if (entry->rank < shown_.size() && shown_[entry->rank] && !read(source, entry->printed) &&
        !is_last)
      return;
    flush(source.second);
    next->pop();
  }
}

void LogReader::print_by_rank(bool is_last) {
  const std::vector<std::string> listed = list_folder(folder_);
  const std::set<std::string> names(listed.begin(), listed.end());
  for (const Stream stream : {Stream::out, Stream::err}) {
    for (Rank rank{}; rank < shown_.size(); ++rank) {
      if (!shown_[rank] || !names.contains(log_name(rank, stream))) continue;
      if (task_ && (rank == 0 || stream == Stream::err)) continue;
      time_ = last_times_[{rank, stream}];
      read({rank, stream}, UINT64_MAX);
      if (is_last) lines_of(stream).add({rank, stream, ""}, {});
      if (!times_.empty()) flush(stream);
    }
    flush(stream);
  }
}

bool LogReader::read(Source source, std::uint64_t until) {
  const std::string path = folder_ + "/" + log_name(source.first, source.second);
  const Descriptor file = open_file(path, O_RDONLY);
  if (!file && errno == ENOENT) return false;
  if (!file) throw_errno("cannot read " + path);
  const LogGap gap = log_bytes_max_ ? find_log_gap(file.get(), *log_bytes_max_) : LogGap{};
  const auto [position, is_first] = positions_.try_emplace(source, 0);
  auto offset = static_cast<off_t>(gap.to_file(position->second));
  if (tail_ && is_first) offset = start_of_tail(file.get(), *tail_);
  LineAssembler& lines = lines_of(source.second);
  std::array<char, block_bytes> block;
  // Only up to its present end, or a rank that floods would keep the others from being shown.
  const auto size = static_cast<std::uint64_t>(::lseek(file.get(), 0, SEEK_END));
  const bool is_within_file = until <= gap.to_stream(size);
  for (const auto end = static_cast<off_t>(is_within_file ? gap.to_file(until) : size);
       offset < end;) {
    const auto wanted = static_cast<std::size_t>(std::min(block_bytes, end - offset));
    const ssize_t count = ::pread(file.get(), block.data(), wanted, offset);
    if (count <= 0) break;
    offset += count;
    const std::string_view bytes(block.data(), static_cast<std::size_t>(count));
    if (task_) {
      task_->add(source.first, bytes);
    } else {
      lines.add({source.first, source.second, std::string(bytes)}, {});
    }
    if (lines.bytes_ready() >= block.size()) flush(source.second);
  }
  position->second = gap.to_stream(static_cast<std::uint64_t>(offset));
  return is_within_file;
}

std::string LogReader::with_times(std::string_view lines, Stream stream) {
  bool& is_mid_line = is_mid_line_.at(static_cast<std::size_t>(stream));
  const std::string stamp = format_timestamp(time_) + " ";
  std::string stamped;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size()) + 1);
    if (!std::exchange(is_mid_line, !line.ends_with('\n'))) stamped += stamp;
    stamped += line;
    lines.remove_prefix(line.size());
  }
  return stamped;
}

LineAssembler& LogReader::lines_of(Stream stream) {
  return lines_.at(shares_terminal_ ? 0 : static_cast<std::size_t>(stream));
}

void LogReader::flush(Stream stream) {
  std::string& bytes = lines_of(stream).shown();
  if (!times_.empty()) bytes = with_times(bytes, stream);
  if (!write_all(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO, bytes))
    throw_errno("cannot print the logs");
  bytes.clear();
}

}  // namespace trun
