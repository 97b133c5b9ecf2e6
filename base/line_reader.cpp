#include "base/line_reader.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace trun {

void LineReader::fill() {
  bytes_.erase(0, start_);
  scanned_ -= start_;
  start_ = 0;
  std::array<char, 65536> buffer;
  ssize_t count = ::read(descriptor_, buffer.data(), buffer.size());
  while (count < 0) {
    if (errno != EAGAIN && errno != EINTR) {
      throw UsageError(formatted("cannot read {}: {}", name_, errno_text(errno)));
    }
    wait_for(descriptor_, POLLIN, 1s);
    count = ::read(descriptor_, buffer.data(), buffer.size());
  }
  bytes_.append(buffer.data(), static_cast<std::size_t>(count));
  has_ended_ = count == 0;
}

std::optional<std::string_view> LineReader::take() {
  if (start_ == bytes_.size()) return std::nullopt;
  if (separator_ == '\0') choose_separator();
  if (separator_ == '\0') return std::nullopt;
  const std::string_view endings = separator_ == '\n' ? "\n" : "\r\n";
  scanned_ = std::min(bytes_.find_first_of(endings, scanned_), bytes_.size());
  std::string_view line = std::string_view(bytes_).substr(start_, scanned_ - start_);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (line.size() > line_bytes_max_) {
    ++line_number_;
    throw UsageError(
        formatted("{}: the line is over the limit of {}", place(), format_bytes(line_bytes_max_)));
  }
  line_was_ended_ = scanned_ < bytes_.size();
  if (!line_was_ended_ && !has_ended_) return std::nullopt;
  if (line_was_ended_) ++scanned_;
  start_ = scanned_;
  ++line_number_;
  // A file that was converted twice has two CRs before each LF.
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

void LineReader::choose_separator() {
  if (contains(bytes_, "\n")) {
    separator_ = '\n';
  } else if (has_ended_ || bytes_.size() > line_bytes_max_ + 1) {
    separator_ = '\r';
  }
}

std::string LineReader::place() const { return formatted("{}, line {}", name_, line_number_); }

}  // namespace trun
