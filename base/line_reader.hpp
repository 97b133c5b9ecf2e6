// Reads lines from a file or a pipe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace trun {

/// Reads a descriptor line by line, in bounded memory. A line ends with LF or CRLF. CR alone ends
/// lines only in an input whose first LF is missing or lies past the limit of a line.
class LineReader {
 public:
  /// Error messages call the input `name`.
  LineReader(int descriptor, std::string name, std::size_t line_bytes_max)
      : descriptor_(descriptor), name_(std::move(name)), line_bytes_max_(line_bytes_max) {}

  /// Waits for more bytes, or the end. Throws UsageError, as `take` does for a line past the limit.
  void fill();
  /// Returns the next whole line among the bytes read so far. It is valid until the next call.
  [[nodiscard]] std::optional<std::string_view> take();
  /// Once `take` returns nothing, this tells whether the input is used up.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  /// These two describe the line taken last. The place reads like "'tasks.txt', line 3".
  [[nodiscard]] std::string place() const;
  [[nodiscard]] bool line_was_ended() const { return line_was_ended_; }

 private:
  void choose_separator();

  int descriptor_;
  std::string name_;
  std::size_t line_bytes_max_;
  std::string bytes_;
  std::size_t start_ = 0;
  std::size_t scanned_ = 0;
  std::uint64_t line_number_ = 0;
  char separator_ = '\0';  ///< This is 0 until enough has been read to tell.
  bool line_was_ended_ = true;
  bool has_ended_ = false;
};

}  // namespace trun
