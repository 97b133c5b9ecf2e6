#include "orchestrator/report/charts.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.hpp"

namespace trun {
namespace {

// Sizes are in the units of a picture's viewBox.
constexpr double chart_left = 70;
constexpr double chart_width = 860;
constexpr double chart_margin = 30;
constexpr double lines_height = 120;
constexpr double shades_height = 256;
constexpr std::size_t shade_count = 10;
constexpr std::size_t memory_measure = 2;
// These stay apart for readers who are colour-blind.
constexpr std::array line_colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                  "#56b4e9", "#d55e00", "#666666", "#b8a800"};

std::string value_label(std::size_t measure, double value) {
  if (measure != memory_measure) return formatted("{:.0f}%", value);
  return format_bytes(static_cast<std::uint64_t>(value) << 20,
                      3 + (value >= 1000 && value < 1024 ? 1 : 0));
}

std::string left_label(double y, std::string_view text) {
  return formatted(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", chart_left - 6, y + 4,
                   escape_html(text));
}

const char* name_failure(const Failure& failure) {
  return failure.kind == FailureKind::interrupted ? "stopped" : "failed";
}

std::string shade_colour(std::size_t shade) {
  return formatted("hsl(212,70%,{}%)", 94 - (shade * 8));
}

/// Returns a round number of seconds that gives at most eight ticks.
double tick_interval(double length) {
  for (const double step :
       {1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400}) {
    if (length / step <= 8) return step;
  }
  return 86400 * std::ceil(length / 86400 / 8);
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text, SIZE_MAX)) {
    const bool is_markup = contains("<>&\"'", std::string_view(&letter, 1));
    escaped += is_markup ? formatted("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return escaped;
}

Charts::Charts(const std::vector<ReportedAttempt>& attempts, std::vector<std::string> rank_names,
               WallTime began, WallTime ended)
    : attempts_(attempts),
      rank_names_(std::move(rank_names)),
      began_(began),
      length_(std::max(ended - began, 0.01)) {}

double Charts::x_of(WallTime time) const {
  return chart_left + (chart_width * std::clamp((time - began_) / length_, 0.0, 1.0));
}

std::string Charts::frame(const std::string& picture, double height, std::string_view title) const {
  std::string axis;
  const double step = tick_interval(length_);
  for (int tick = 0; tick * step <= length_; ++tick) {
    const double x = x_of(began_ + (tick * step));
    axis += formatted(
        R"(<path class="grid" d="M{0:.1f} 0V{1}"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
        x, height + 4, height + 17,
        tick == 0 ? "0" : format_duration(duration_of_seconds(tick * step)));
  }
  return formatted(R"(<svg role="img" aria-label="{}" viewBox="0 -8 {} {}">{}{}</svg>)", title,
                   chart_left + chart_width + chart_margin, height + chart_margin, axis, picture);
}

std::string Charts::timeline() const {
  std::string picture = left_label(14, "attempts") + left_label(42, "saves");
  for (const ReportedAttempt& attempt : attempts_) {
    if (attempt.began == 0) continue;
    const double x = x_of(attempt.began);
    const double width = std::max(x_of(attempt.ended) - x, 1.5);
    const std::string fate = attempt.is_running ? "running"
                             : attempt.failure  ? name_failure(*attempt.failure)
                                                : "succeeded";
    picture += formatted(
        R"(<rect class="{}" x="{:.1f}" width="{:.1f}" y="2" height="24"><title>Attempt {}: {}</title></rect>)",
        fate, x, width, attempt.number,
        attempt.failure ? escape_html(first_line(attempt.failure->reason)) : fate);
    if (width > 30)
      picture += formatted(R"(<text class="inside" x="{:.1f}" y="18">#{}{}</text>)", x + 6,
                           attempt.number, width > 100 ? " " + fate : "");
    for (const auto& [number, time] : attempt.samples.generations) {
      picture += formatted(
          R"(<circle class="save" cx="{:.1f}" cy="42" r="4"><title>Generation {}</title></circle>)",
          x_of(time), number);
    }
  }
  return frame(picture, 54, "Attempts and checkpoints");
}

std::string Charts::measure(std::size_t index) const {
  float highest = Samples::unknown;
  for (const ReportedAttempt& attempt : attempts_) {
    for (const std::vector<float>& row : attempt.samples.rows.at(index)) {
      for (const float value : row) highest = std::max(highest, value);
    }
  }
  if (highest < 0) return "";
  const double top = index == memory_measure
                         ? std::exp2(std::ceil(std::log2(highest + 1)))
                         : 100 * std::max(std::ceil((highest - 5) / 100.0), 1.0);
  return rank_names_.size() <= line_colours.size() ? lines(index, top) : shades(index, top);
}

std::string Charts::lines(std::size_t index, double top) const {
  std::string picture;
  std::string legend;
  for (const double part : {0.0, 0.5, 1.0}) {
    const double y = lines_height * (1 - part);
    picture += formatted(R"(<path class="grid" d="M{} {}h{}"/>)", chart_left, y, chart_width) +
               left_label(y, value_label(index, top * part));
  }
  for (std::size_t rank = 0; rank < rank_names_.size(); ++rank) {
    std::string path;
    for (const ReportedAttempt& attempt : attempts_) {
      const Samples& samples = attempt.samples;
      WallTime time = samples.began + (samples.interval / 2);
      bool is_drawing = false;
      for (const std::vector<float>& row : samples.rows.at(index)) {
        const bool is_known = rank < row.size() && row[rank] >= 0;
        // A line of no length still shows a lone value as a dot.
        if (is_known) {
          path += formatted("{}{:.1f} {:.1f}h0", is_drawing ? 'L' : 'M',
                            x_of(std::min(time, attempt.ended)),
                            lines_height * std::max(1 - (row[rank] / top), 0.0));
        }
        is_drawing = is_known;
        time += samples.interval;
      }
    }
    const std::string name = escape_html(rank_names_[rank]);
    picture += formatted(R"(<path class="line" stroke="{}" d="{}"><title>{}</title></path>)",
                         line_colours.at(rank), path, name);
    legend +=
        formatted(R"(<span><i style="background:{}"></i>{}</span>)", line_colours.at(rank), name);
  }
  return frame(picture, lines_height, measure_names.at(index)) +
         formatted(R"(<p class="legend">{}</p>)", legend);
}

std::string Charts::shades(std::size_t index, double top) const {
  const double row_height = shades_height / static_cast<double>(rank_names_.size());
  const auto shade_of = [&](const std::vector<float>& row, std::size_t rank) {
    if (rank >= row.size() || row[rank] < 0) return shade_count;
    return std::min(static_cast<std::size_t>(row[rank] / top * shade_count), shade_count - 1);
  };
  // Each shade is one path, with a stroke for each stretch of time in which a rank has it.
  std::array<std::string, shade_count + 1> paths;
  for (const ReportedAttempt& attempt : attempts_) {
    const Samples& samples = attempt.samples;
    const Samples::Rows& rows = samples.rows.at(index);
    const auto x_at = [&](std::size_t row) {
      return x_of(
          std::min(samples.began + (static_cast<double>(row) * samples.interval), attempt.ended));
    };
    for (std::size_t rank = 0; rank < rank_names_.size(); ++rank) {
      for (std::size_t first = 0, end = 0; first < rows.size(); first = end) {
        const std::size_t shade = shade_of(rows[first], rank);
        while (end < rows.size() && shade_of(rows[end], rank) == shade) ++end;
        paths.at(shade) += formatted("M{:.0f} {:.5g}H{:.0f}", x_at(first),
                                     (static_cast<double>(rank) + 0.5) * row_height, x_at(end));
      }
    }
  }
  std::string picture;
  std::string legend = value_label(index, 0) + " ";
  for (std::size_t shade = 0; shade < shade_count; ++shade) {
    picture += formatted(R"(<path stroke="{}" stroke-width="{:.3g}" d="{}"/>)", shade_colour(shade),
                         row_height, paths.at(shade));
    legend += formatted(R"(<i class="shade" style="background:{}"></i>)", shade_colour(shade));
  }
  const std::size_t step = std::bit_ceil(rank_names_.size()) / 8;
  for (std::size_t rank = 0; rank < rank_names_.size(); rank += step)
    picture +=
        left_label((static_cast<double>(rank) + 0.5) * row_height, formatted("rank {}", rank));
  return frame(picture, shades_height, measure_names.at(index)) +
         formatted(R"(<p class="legend">{} {}</p>)", legend, value_label(index, top));
}

}  // namespace trun
