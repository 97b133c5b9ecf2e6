#include "orchestrator/output/log_gap.hpp"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::string_view gap_opening = "trun: --max-log-size leaves out ";
constexpr std::string_view gap_closing = " bytes here\n";
constexpr std::uint64_t gap_line_bytes_max = 80;

/// A gap is widened by up to this much at each end, so that it breaks no line.
std::uint64_t slack_for(std::uint64_t limit) { return std::min<std::uint64_t>(limit / 8, 65536); }

std::string read_range(int file, std::uint64_t start, std::uint64_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = ::pread(file, bytes.data(), size, static_cast<off_t>(start));
  bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  return bytes;
}

bool copy_range(int from, int to, std::uint64_t start, std::uint64_t end) {
  for (auto offset = static_cast<off_t>(start); offset < static_cast<off_t>(end);) {
    const ssize_t count = ::sendfile(to, from, &offset, end - static_cast<std::uint64_t>(offset));
    if (count <= 0) return false;
  }
  return true;
}

}  // namespace

std::uint64_t LogGap::to_stream(std::uint64_t offset) const {
  return offset <= start ? offset : start + bytes_left_out + (std::max(offset, end) - end);
}

std::uint64_t LogGap::to_file(std::uint64_t position) const {
  if (position < start + bytes_left_out) return std::min(position, start);
  return end + (position - start - bytes_left_out);
}

LogGap find_log_gap(int file, std::uint64_t limit) {
  const std::uint64_t first = limit / 4 - slack_for(limit);
  const std::string text = read_range(file, first, slack_for(limit) + gap_line_bytes_max);
  const std::size_t opening = text.rfind(gap_opening);
  const std::size_t closing = text.find(gap_closing, opening);
  if (closing == std::string::npos) return {};
  const std::size_t digits = opening + gap_opening.size();
  const auto left_out = parse_unsigned(std::string_view(text).substr(digits, closing - digits));
  if (!left_out) return {};
  return {first + opening, first + closing + gap_closing.size(), *left_out};
}

std::uint64_t shorten_log(const std::string& path, std::uint64_t limit) {
  const Descriptor old_file = open_file(path, O_RDONLY);
  if (!old_file) throw_errno("cannot read " + path);
  const auto size = static_cast<std::uint64_t>(::lseek(old_file.get(), 0, SEEK_END));
  const std::uint64_t slack = slack_for(limit);
  const LogGap old_gap = find_log_gap(old_file.get(), limit);

  std::uint64_t head_end = old_gap.start;
  if (old_gap.end == 0) {
    const std::size_t newline = read_range(old_file.get(), limit / 4 - slack, slack).rfind('\n');
    head_end = limit / 4 - (newline == std::string::npos ? 0 : slack - newline - 1);
  }
  std::uint64_t tail_start = size - limit / 4;
  const std::size_t newline = read_range(old_file.get(), tail_start, slack).find('\n');
  if (newline != std::string::npos) tail_start += newline + 1;
  const std::string gap_line =
      formatted("{}{}{}", gap_opening, old_gap.to_stream(tail_start) - head_end, gap_closing);

  const std::string temporary = path + ".new";
  const Descriptor file = open_file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
  const bool is_replaced = file && copy_range(old_file.get(), file.get(), 0, head_end) &&
                           write_all(file.get(), gap_line) &&
                           copy_range(old_file.get(), file.get(), tail_start, size) &&
                           move_into_place(temporary, path);
  if (!is_replaced) {
    const std::string reason = errno_text(errno);
    ::unlink(temporary.c_str());
    throw Error(ErrorCode::system, formatted("cannot write {}: {}", temporary, reason));
  }
  return head_end + gap_line.size() + (size - tail_start);
}

}  // namespace trun
