#include "orchestrator/output/line_assembler.hpp"

#include <algorithm>
#include <utility>

namespace trun {
namespace {

// Long enough for the pieces of one line to come together, too short for a person to notice.
constexpr Duration terminal_delay = 50ms;

}  // namespace

void LineAssembler::set_style(LineStyle style) {
  style_ = std::move(style);
  verbatim_ = style_.prefixes.size() == 1 && style_.prefixes.front() == "";
}

void LineAssembler::add(const Output& output, Instant now) {
  const Source source{output.rank, output.stream};
  std::string_view bytes = output.bytes;
  if (!style_.prefixes.at(output.rank)) return;
  if (verbatim_) {
    shown_ += bytes;
    if (!bytes.empty()) open_line_ = bytes.ends_with('\n') ? std::nullopt : std::optional(source);
    return;
  }
  if (bytes.empty() && unfinished_.contains(source)) end_line(source, "\n");

  // Only the first line can continue an earlier one; the others take the short way.
  for (bool first = true; !bytes.empty(); first = false) {
    const auto earlier = first ? unfinished_.find(source) : unfinished_.end();
    const std::size_t room =
        line_bytes_max - (earlier == unfinished_.end() ? 0 : earlier->second.bytes.size());
    const std::size_t newline = bytes.find('\n');
    if (std::min(newline, bytes.size()) > room) {
      hold(source, bytes.substr(0, room), now);
      if (unfinished_.contains(source)) end_line(source, "\n");
      bytes.remove_prefix(room);
    } else if (newline == std::string_view::npos) {
      hold(source, std::exchange(bytes, {}), now);
    } else {
      const std::string_view line = bytes.substr(0, newline + 1);
      first ? end_line(source, line) : show(source, line);
      bytes.remove_prefix(line.size());
    }
  }
}

void LineAssembler::hold(Source source, std::string_view bytes, Instant now) {
  Unfinished& line = unfinished_[source];
  line.bytes += bytes;
  held_bytes_ += bytes.size();
  if (style_.terminal) {
    line.due = std::min(line.due, now + terminal_delay);
  } else if (source.first == style_.prompting_rank) {
    line.due = now + style_.prompt_delay;
  }
  if (held_bytes_ > held_bytes_max) end_line(source, "\n");
}

void LineAssembler::end_line(Source source, std::string_view rest) {
  if (const auto entry = unfinished_.extract(source)) {
    const Unfinished& line = entry.mapped();
    held_bytes_ -= line.bytes.size();
    // Another rank has ended this line already, and nothing is left to add to it.
    if (line.begun && line.bytes.empty() && rest == "\n" && open_line_ != source) return;
    show(source, line.bytes);
  }
  show(source, rest);
}

void LineAssembler::show(Source source, std::string_view bytes) {
  if (bytes.empty()) return;
  const std::string& prefix = style_.prefixes[source.first].value();
  if (open_line_ != source) {
    if (open_line_) shown_ += '\n';
    shown_ += prefix;
  }
  open_line_ = bytes.ends_with('\n') ? std::nullopt : std::optional(source);
  // A progress bar returns to the first column, and would write over its prefix.
  for (std::size_t at = 0; style_.terminal && (at = bytes.find('\r')) != std::string_view::npos;) {
    shown_ += bytes.substr(0, at + 1);
    bytes.remove_prefix(at + 1);
    if (!bytes.starts_with('\n')) shown_ += prefix;
  }
  shown_ += bytes;
}

void LineAssembler::say(std::string_view text) {
  if (std::exchange(open_line_, std::nullopt)) shown_ += '\n';
  shown_ += text;
}

void LineAssembler::note_typed_line() {
  if (style_.terminal) open_line_.reset();
}

std::optional<Instant> LineAssembler::next_due() const {
  Instant due = Instant::max();
  if (style_.terminal || style_.prompting_rank) {
    for (const auto& [source, line] : unfinished_) due = std::min(due, line.due);
  }
  return due == Instant::max() ? std::nullopt : std::optional(due);
}

void LineAssembler::show_due(Instant now) {
  if (!style_.terminal && !style_.prompting_rank) return;
  for (auto& [source, line] : unfinished_) {
    if (line.due > now) continue;
    show(source, line.bytes);
    held_bytes_ -= line.bytes.size();
    line = {.bytes = {}, .begun = true};
  }
}

void LineAssembler::finish() {
  while (!unfinished_.empty()) end_line(unfinished_.begin()->first, "\n");
}

}  // namespace trun
