#include "cmd/pool_lines.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "transport/error.hpp"
#include "transport/text.hpp"
#include "worker/pool/link.hpp"

namespace trun {

void LineReader::fill() {
  bytes_.erase(0, start_);
  scanned_ -= std::exchange(start_, 0);
  std::array<char, 65536> buffer;
  ssize_t count = 0;
  while ((count = ::read(descriptor_, buffer.data(), buffer.size())) < 0) {
    if (errno != EAGAIN && errno != EINTR) {
      throw UsageError(formatted("cannot read {}: {}", name_, errno_text(errno)));
    }
    pool::wait_for(descriptor_, POLLIN, 1s);
  }
  bytes_.append(buffer.data(), static_cast<std::size_t>(count));
  has_ended_ = count == 0;
}

std::optional<std::string_view> LineReader::take() {
  if (start_ == bytes_.size()) return std::nullopt;
  if (std::exchange(after_return_, false) && bytes_[start_] == '\n') {
    scanned_ = ++start_;
    return take();
  }
  while (scanned_ < bytes_.size() && bytes_[scanned_] != '\n' && bytes_[scanned_] != '\r') {
    ++scanned_;
  }
  const std::string_view line = std::string_view(bytes_).substr(start_, scanned_ - start_);
  if (line.size() > line_bytes_max_) {
    ++line_number_;
    throw UsageError(
        formatted("{}: the line is over the limit of {}", place(), format_bytes(line_bytes_max_)));
  }
  line_was_ended_ = scanned_ < bytes_.size();
  if (!line_was_ended_ && !has_ended_) return std::nullopt;
  if (line_was_ended_) after_return_ = bytes_[scanned_++] == '\r';
  start_ = scanned_;
  ++line_number_;
  return line;
}

std::string LineReader::place() const { return formatted("{}, line {}", name_, line_number_); }

std::optional<std::string_view> take_task(LineReader& lines) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  while (std::optional<std::string_view> line = lines.take()) {
    // On any line, because files get joined.
    while (line->starts_with(byte_order_mark)) line->remove_prefix(byte_order_mark.size());
    if (line->find('\0') != std::string_view::npos) {
      throw UsageError(lines.place() +
                       ": a task cannot hold a NUL byte; if the file is UTF-16, save it as UTF-8");
    }
    if (!trim(*line).empty()) return line;
  }
  return std::nullopt;
}

}  // namespace trun
