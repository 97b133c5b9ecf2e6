#include "transport/protocol/task_placeholders.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace trun {
namespace {

std::string_view whole_line(std::string_view line) { return line; }

std::string_view without_extension(std::string_view path) {
  const std::size_t at = path.find_last_of("./");
  return at != std::string_view::npos && path[at] == '.' ? path.substr(0, at) : path;
}

std::string_view last_component(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view stem(std::string_view path) { return without_extension(last_component(path)); }

std::string_view folder_part(std::string_view path) {
  const std::size_t slash = path.rfind('/', path.find_last_not_of('/'));
  if (slash == std::string_view::npos) return ".";
  const std::size_t end = path.find_last_not_of('/', slash);
  return end == std::string_view::npos ? "/" : path.substr(0, end + 1);
}

struct LinePlaceholder {
  std::string_view spelling;
  std::string_view (*part_of)(std::string_view line);
};

constexpr std::array<LinePlaceholder, 5> line_placeholders{{{"{}", whole_line},
                                                            {"{.}", without_extension},
                                                            {"{/}", last_component},
                                                            {"{//}", folder_part},
                                                            {"{/.}", stem}}};
constexpr std::string_view number_placeholder = "{#}";

}  // namespace

bool uses_line(std::string_view word) {
  return std::ranges::any_of(line_placeholders,
                             [&](const auto& known) { return contains(word, known.spelling); });
}

bool has_placeholder(std::string_view word) { return fill_placeholders(word, "", 0) != word; }

std::string fill_placeholders(std::string_view word, std::string_view line, std::uint64_t number) {
  std::string filled;
  for (std::size_t at = 0; at < word.size();) {
    const std::string_view rest = word.substr(at);
    const auto* found = std::ranges::find_if(
        line_placeholders, [&](const auto& known) { return rest.starts_with(known.spelling); });
    if (found != line_placeholders.end()) {
      filled += found->part_of(line);
      at += found->spelling.size();
    } else if (rest.starts_with(number_placeholder) && !word.substr(0, at).ends_with('$')) {
      filled += std::to_string(number);
      at += number_placeholder.size();
    } else {
      filled += word[at++];
    }
  }
  return filled;
}

}  // namespace trun
