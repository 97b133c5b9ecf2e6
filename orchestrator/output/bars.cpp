#include "orchestrator/output/bars.hpp"

#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::string_view cursor_up = "\x1b[A";
constexpr std::size_t nested_max = 4;
constexpr std::size_t rows_shown_max = 12;
// A longer row is no bar, and counts as a finished line.
constexpr std::size_t row_bytes_max = 65536;

bool looks_like_bar(std::string_view row) {
  return contains(row, "%|") || contains(row, "it/s") || contains(row, "s/it");
}

}  // namespace

bool Bars::concerns(Source source, std::string_view bytes) const {
  for (std::size_t at = bytes.find('\r'); at != std::string_view::npos;
       at = bytes.find('\r', at + 1)) {
    if (!bytes.substr(at + 1).starts_with('\n')) return true;
  }
  return screens_.contains(source) || contains(bytes, cursor_up);
}

void Bars::Screen::write(char letter) {
  std::string& row = rows[cursor];
  // The sequence may come in pieces, so a row is cleared only once it is known to be text.
  row += letter;
  if (row.ends_with(cursor_up)) {
    row.resize(row.size() - cursor_up.size());
    if (cursor == 0 && rows.size() < nested_max)
      rows.emplace(rows.begin());
    else if (cursor > 0)
      --cursor;
    return;
  }
  const std::size_t start =
      row.size() - (row.size() > 2 && row.substr(row.size() - 3, 2) == "\x1b[" ? 3 : 1);
  if (letter != '\x1b' && !row.ends_with("\x1b[") && at_start) {
    at_start = false;
    row.erase(0, start);
  }
}

std::string Bars::Screen::move_down() {
  at_start = true;
  // A newline after an unfinished bar most likely makes room for a nested one.
  if (cursor + 1 == rows.size() && rows.size() < nested_max && looks_like_bar(rows[cursor]) &&
      !contains(rows[cursor], "100%|"))
    rows.emplace_back();
  const bool has_rows_below = cursor + 1 < rows.size();
  const bool is_closed = contains(rows[cursor], "100%|") && cursor == 0;
  if (has_rows_below && !is_closed &&
      (looks_like_bar(rows[cursor]) || trim(rows[cursor]).empty())) {
    ++cursor;
    return "";
  }
  if (has_rows_below) return std::exchange(rows[cursor], {}) + "\n";
  cursor = 0;
  return join(std::exchange(rows, {""}), "\n") + "\n";
}

std::string Bars::take(Source source, std::string_view bytes) {
  Screen& screen = screens_[source];
  std::string finished;
  for (const char letter : bytes) {
    if (letter == '\n' || screen.rows[screen.cursor].size() >= row_bytes_max)
      finished += screen.move_down();
    if (letter == '\r') screen.at_start = true;
    if (letter != '\r' && letter != '\n') screen.write(letter);
  }
  for (const std::string& row : screen.rows) {
    if (bytes.empty() && !trim(row).empty()) finished += row + "\n";
  }
  if (bytes.empty() || screen.rows == Screen().rows) screens_.erase(source);
  return finished;
}

std::vector<Source> Bars::sources() const {
  std::vector<Source> all;
  all.reserve(screens_.size());
  for (const auto& [source, screen] : screens_) all.push_back(source);
  return all;
}

std::vector<std::string> Bars::rows(std::span<const std::optional<std::string>> prefixes) const {
  std::vector<std::string> shown;
  std::size_t count = 0;
  for (const auto& [source, screen] : screens_) {
    for (const std::string& row : screen.rows) {
      if (trim(row).empty() || ++count > rows_shown_max) continue;
      shown.push_back(prefixes[source.first].value_or("") + printable(row, 1000));
    }
  }
  if (count > rows_shown_max) shown.push_back(formatted("... and {} more", count - rows_shown_max));
  return shown;
}

std::optional<std::string> thin_out_updates(std::string_view line) {
  constexpr std::size_t updates_max = 20;
  constexpr std::size_t steps_kept = 4;
  // Ordinary lines are many, and are told by one search.
  if (!contains(line, "\r")) return std::nullopt;
  const std::string_view text = line.substr(0, line.find_last_not_of("\r\n") + 1);
  std::vector<std::string_view> updates = split(text, '\r');
  std::erase(updates, std::string_view());
  if (updates.size() <= updates_max) return std::nullopt;
  std::string kept;
  for (std::size_t step = 0; step <= steps_kept; ++step) {
    if (step > 0 || text.starts_with('\r')) kept += '\r';
    kept += updates[step * (updates.size() - 1) / steps_kept];
  }
  return kept.append(line.substr(text.size()));
}

}  // namespace trun
