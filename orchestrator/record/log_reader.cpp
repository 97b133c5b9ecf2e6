#include "orchestrator/record/log_reader.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "orchestrator/output/log_files.hpp"
#include "orchestrator/output/prefix.hpp"
#include "orchestrator/output/terminal.hpp"
#include "orchestrator/plan/plan.hpp"
#include "orchestrator/record/store.hpp"
#include "transport/folders.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

constexpr off_t block_bytes = 65536;

/// Where the last `lines` lines begin.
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
    : folder_(RecordPaths(record.id).attempt_folder(attempt)), tail_(choice.tail) {
  Plan plan{.nodes = {}, .ranks = {}, .notes = {}, .is_pool = record.status.tasks.has_value()};
  for (const RankStatus& rank :
       attempt == record.status.attempt ? record.status.ranks : read_attempt(record.id, attempt)) {
    shown_.push_back(!choice.ranks || (plan.world_size() < choice.ranks->size() &&
                                       (*choice.ranks)[plan.world_size()]));
    plan.ranks.push_back({.node = plan.world_size()});
    plan.nodes.push_back({.name = printable(rank.host)});
  }
  int descriptor = STDOUT_FILENO;
  for (LineAssembler& lines : lines_)
    lines.set_style(
        {.prefixes = prefixes_of(plan, std::nullopt, shown_, takes_colour(descriptor++))});
}

void LogReader::print_new(bool is_last) {
  const std::vector<std::string> listed = list_folder(folder_);
  const std::set<std::string> names(listed.begin(), listed.end());
  for (const Stream stream : {Stream::out, Stream::err}) {
    for (Rank rank = 0; rank < shown_.size(); ++rank) {
      const std::string name = log_name(rank, stream);
      if (shown_[rank] && names.contains(name)) read({rank, stream}, name, is_last);
    }
    flush(stream);
  }
  tail_.reset();
}

void LogReader::read(Source source, const std::string& name, bool is_last) {
  const Descriptor file = open_file(folder_ + "/" + name, O_RDONLY);
  if (!file) throw_errno("cannot read " + folder_ + "/" + name);
  off_t& offset = offsets_[source];
  if (tail_) offset = start_of_tail(file.get(), *tail_);
  LineAssembler& lines = lines_.at(static_cast<std::size_t>(source.second));
  std::array<char, block_bytes> block;
  // Only up to its present end, or a rank that floods would keep the others from being shown.
  for (const off_t end = ::lseek(file.get(), 0, SEEK_END); offset < end;) {
    const ssize_t count = ::pread(file.get(), block.data(), block.size(), offset);
    if (count <= 0) break;
    offset += count;
    lines.add({source.first, source.second, {block.data(), static_cast<std::size_t>(count)}}, {});
    if (lines.bytes_ready() >= block.size()) flush(source.second);
  }
  if (is_last) lines.add({source.first, source.second, ""}, {});
}

void LogReader::flush(Stream stream) {
  std::string& bytes = lines_.at(static_cast<std::size_t>(stream)).shown();
  if (!write_all(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO, bytes))
    throw_errno("cannot print the logs");
  bytes.clear();
}

}  // namespace trun
