#include "orchestrator/output/line_assembler.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

// Long enough for the pieces of one line to come together, too short for a person to notice.
constexpr Duration terminal_delay = 50ms;

}  // namespace

void LineAssembler::set_style(LineStyle style) {
  style_ = std::move(style);
  verbatim_ = style_.prefixes.size() == 1 && style_.prefixes.front() == "";
  line_merger_ = LineMerger(static_cast<std::size_t>(
      std::ranges::count_if(style_.prefixes, &std::optional<std::string>::has_value)));
}

void LineAssembler::add(const Output& output, Instant now) {
  const Source source{output.rank, output.stream};
  const std::string_view bytes = output.bytes;
  if (!style_.prefixes.at(output.rank)) return;
  if (style_.hides_transcripts && output.rank != 0 && output.stream == Stream::out) return;
  if (verbatim_) {
    shown_ += bytes;
    if (!bytes.empty()) open_line_ = bytes.ends_with('\n') ? std::nullopt : std::optional(source);
    return;
  }
  now_ = now;
  if (style_.redraws && bars_.concerns(source, bytes)) {
    // A bar starts its line anew, so what came before is a line of its own.
    if (!bars_.concerns(source, "") && unfinished_.contains(source)) end_line(source, "\n");
    add_lines(source, bars_.take(source, bytes), now);
  } else {
    if (bytes.empty() && unfinished_.contains(source)) end_line(source, "\n");
    add_lines(source, bytes, now);
  }
  show_folded(now);
}

void LineAssembler::add_lines(Source source, std::string_view bytes, Instant now) {
  const std::size_t longest = source.first == style_.unsplit_rank ? held_bytes_max : line_bytes_max;

  // Only the first line can continue an earlier one; the others take the short way.
  for (bool first = true; !bytes.empty(); first = false) {
    const auto earlier = first ? unfinished_.find(source) : unfinished_.end();
    const std::size_t room =
        longest - (earlier == unfinished_.end() ? 0 : earlier->second.bytes.size());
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
    show(source, line.bytes + std::string(rest));
    return;
  }
  show(source, rest);
}

void LineAssembler::show(Source source, std::string_view bytes) {
  if (bytes.empty()) return;
  const std::string& prefix = style_.prefixes[source.first].value();
  // Without a prefix, stdout may be data.
  const bool may_thin = !style_.terminal && (source.second == Stream::err || !prefix.empty());
  const std::optional<std::string> thinned = may_thin ? thin_out_updates(bytes) : std::nullopt;
  if (thinned) bytes = *thinned;
  if (style_.fold && open_line_ != source && bytes.ends_with('\n')) {
    line_merger_.add(source.first, bytes, now_);
    return;
  }
  if (style_.fold) show_folded(Instant::max());
  if (open_line_ != source) {
    if (open_line_) shown_ += '\n';
    shown_ += prefix;
  }
  open_line_ = bytes.ends_with('\n') ? std::nullopt : std::optional(source);
  // Where bars cannot be redrawn, one that returns to the first column would write over its prefix.
  for (std::size_t at = 0; style_.terminal && (at = bytes.find('\r')) != std::string_view::npos;) {
    shown_ += bytes.substr(0, at + 1);
    bytes.remove_prefix(at + 1);
    if (!bytes.starts_with('\n')) shown_ += prefix;
  }
  shown_ += bytes;
}

void LineAssembler::show_folded(Instant now) {
  while (const auto line = line_merger_.take_due(now)) {
    if (open_line_) shown_ += '\n';
    open_line_.reset();
    shown_ += line->ranks.size() == 1 ? style_.prefixes[line->ranks.front()].value()
                                      : formatted("[{}] ", format_ranges(line->ranks));
    shown_ += line->text;
  }
}

std::string& LineAssembler::shown() {
  std::vector<std::string> rows;
  if (!open_line_) rows = bars_.rows(style_.prefixes);
  if (!open_line_ && !progress_.empty()) rows.push_back(progress_);
  if (shown_.empty() && rows == drawn_) return shown_;
  if (drawn_.size() == 1) shown_.insert(0, "\r\x1b[K");
  if (drawn_.size() > 1) shown_.insert(0, formatted("\r\x1b[{}A\x1b[J", drawn_.size() - 1));
  // With wrapping off, a row that is too wide still takes one line, and can be erased.
  if (!rows.empty()) shown_ += "\x1b[?7l" + join(rows, "\n") + "\x1b[?7h";
  drawn_ = std::move(rows);
  return shown_;
}

void LineAssembler::say(std::string_view text) {
  show_folded(Instant::max());
  if (open_line_) shown_ += '\n';
  open_line_.reset();
  shown_ += text;
}

void LineAssembler::note_typed_line() {
  if (style_.terminal) open_line_.reset();
}

std::optional<Instant> LineAssembler::next_due() const {
  Instant due = line_merger_.next_due();
  if (style_.terminal || style_.prompting_rank) {
    for (const auto& [source, line] : unfinished_) due = std::min(due, line.due);
  }
  return due == Instant::max() ? std::nullopt : std::optional(due);
}

void LineAssembler::show_due(Instant now) {
  show_folded(now);
  if (!style_.terminal && !style_.prompting_rank) return;
  for (auto& [source, line] : unfinished_) {
    if (line.due > now) continue;
    show(source, line.bytes);
    held_bytes_ -= line.bytes.size();
    line = {.bytes = {}, .begun = true};
  }
}

void LineAssembler::finish() {
  for (const Source& source : bars_.sources()) add_lines(source, bars_.take(source, ""), now_);
  while (!unfinished_.empty()) end_line(unfinished_.begin()->first, "\n");
  show_folded(Instant::max());
  progress_.clear();
}

}  // namespace trun
