#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace trun {

/// Linux takes no longer argument.
inline constexpr std::size_t task_bytes_max = (std::size_t{128} << 10) - 1;

/// Reads a descriptor line by line, in bounded memory. LF, CRLF and CR each end a line.
class LineReader {
 public:
  /// `name` is for errors.
  LineReader(int descriptor, std::string name, std::size_t line_bytes_max)
      : descriptor_(descriptor), name_(std::move(name)), line_bytes_max_(line_bytes_max) {}

  /// Waits for more bytes, or the end. Throws UsageError, as `take` does for a line past the limit.
  void fill();
  /// The next whole line of those read, valid until the next call.
  [[nodiscard]] std::optional<std::string_view> take();
  /// Once `take` gives nothing: whether it never will again.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  /// Of the line last taken: "'tasks.txt', line 3"; and whether it had a line end.
  [[nodiscard]] std::string place() const;
  [[nodiscard]] bool line_was_ended() const { return line_was_ended_; }

 private:
  int descriptor_;
  std::string name_;
  std::size_t line_bytes_max_;
  std::string bytes_;
  std::size_t start_ = 0;
  std::size_t scanned_ = 0;
  std::uint64_t line_number_ = 0;
  bool after_return_ = false;
  bool line_was_ended_ = true;
  bool has_ended_ = false;
};

/// Like `take`, but drops a BOM and passes over blank lines. Throws UsageError for a line that
/// cannot be an argument.
[[nodiscard]] std::optional<std::string_view> take_task(LineReader& lines);

}  // namespace trun
