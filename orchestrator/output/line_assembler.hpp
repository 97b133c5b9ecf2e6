// Turns the ranks' bytes into whole lines with prefixes.
#pragma once

#include <map>

#include "orchestrator/output/bars.hpp"
#include "orchestrator/output/line_merger.hpp"
#include "transport/protocol/agent/output.hpp"

namespace trun {

/// A progress bar may never print a newline, so a longer line is split.
inline constexpr std::size_t line_bytes_max = std::size_t{4} << 20;
/// This limits the unfinished lines of all ranks together. Past it, a line that grows is split at
/// once.
inline constexpr std::size_t held_bytes_max = std::size_t{128} << 20;

struct LineStyle {
  /// A rank that is not shown has none.
  std::vector<std::optional<std::string>> prefixes{};
  bool terminal = false;
  /// Off a terminal, only this rank's unfinished lines show early, once they have rested this long.
  std::optional<Rank> prompting_rank{};
  Duration prompt_delay{};
  bool fold = false;
  bool redraws = false;                ///< The terminal can move its cursor.
  std::optional<Rank> unsplit_rank{};  ///< A pool's driver, whose lines may be whole results.
  bool hides_transcripts = false;      ///< Of stdout, only rank 0's is shown.
};

/// Turns ranks' bytes into what one destination shows: whole lines with their prefixes, never two
/// ranks in a line. A lone rank without a prefix passes byte for byte. No I/O.
class LineAssembler {
 public:
  void set_style(LineStyle style);
  void stop_prompting() { style_.prompting_rank.reset(); }

  void add(const Output& output, Instant now);
  /// Puts trun's own words on a line of their own.
  void say(std::string_view text);
  /// Keeps a line below all output on a terminal. An empty text removes it.
  void set_progress(std::string text) { progress_ = std::move(text); }
  /// The terminal has echoed the user's newline.
  void note_typed_line();

  /// When an unfinished line is next due to be shown.
  [[nodiscard]] std::optional<Instant> next_due() const;
  void show_due(Instant now);
  /// Ends every unfinished line.
  void finish();

  [[nodiscard]] std::size_t bytes_ready() const { return shown_.size(); }
  /// Returns the bytes to write, with the progress bars drawn below them. The caller clears it.
  [[nodiscard]] std::string& shown();

 private:
  struct Unfinished {
    std::string bytes;
    Instant due = Instant::max();
    bool begun = false;  ///< Part of it is shown already.
  };

  void add_lines(Source source, std::string_view bytes, Instant now);
  void show_folded(Instant now);
  void hold(Source source, std::string_view bytes, Instant now);
  void end_line(Source source, std::string_view rest);
  void show(Source source, std::string_view bytes);

  LineStyle style_;
  bool verbatim_ = false;
  std::map<Source, Unfinished> unfinished_;
  std::size_t held_bytes_ = 0;
  std::optional<Source> open_line_;  ///< Whose line the cursor is in.
  std::string shown_;
  Bars bars_;
  LineMerger line_merger_;
  Instant now_;
  std::string progress_;
  std::vector<std::string> drawn_;  ///< These rows are at the bottom of the terminal.
};

}  // namespace trun
