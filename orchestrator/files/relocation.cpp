#include "orchestrator/files/relocation.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/folders.hpp"

namespace trun {
namespace {

// conda builds under a prefix of 255 bytes, so a string that it has shortened has at least this.
constexpr std::size_t conda_padding_min = 24;
constexpr std::size_t not_found = std::string_view::npos;

std::size_t find_folder(std::string_view content, std::string_view folder, std::size_t from) {
  while (true) {
    const void* found =
        ::memmem(content.data() + from, content.size() - from, folder.data(), folder.size());
    if (found == nullptr) return not_found;
    const auto at = static_cast<std::size_t>(static_cast<const char*>(found) - content.data());
    from = at + folder.size();
    const unsigned char next =
        from < content.size() ? static_cast<unsigned char>(content[from]) : 0;
    if (std::isalnum(next) == 0 && next != '_' && next != '-' && next != '.') return at;
  }
}

/// Returns the place of the first old folder from `from` on, and its move.
std::pair<std::size_t, const Moves::value_type*> find_move(std::string_view content,
                                                           const Moves& moves, std::size_t from) {
  std::pair<std::size_t, const Moves::value_type*> first{not_found, nullptr};
  for (const auto& move : moves) {  // A folder comes after those that hold it.
    const std::size_t at = find_folder(content, move.first, from);
    if (at != not_found && at <= first.first) first = {at, &move};
  }
  return first;
}

std::string relocate_text(std::string_view text, const Moves& moves) {
  std::string result;
  for (std::size_t from = 0;;) {
    const auto [at, move] = find_move(text, moves, from);
    result += text.substr(from, at - from);
    if (move == nullptr) return result;
    result += move->second;
    from = at + move->first.size();
  }
}

void relocate_binary(std::string& content, const Moves& moves) {
  for (std::size_t from = 0;;) {
    const std::size_t at = find_move(content, moves, from).first;
    const std::size_t end = content.find('\0', at);
    if (end == not_found) return;
    from = std::min(content.find_first_not_of('\0', end), content.size());
    std::string text = relocate_text(std::string_view(content).substr(at, end - at), moves);
    if (from - end < conda_padding_min || at + text.size() >= from) continue;
    text.resize(std::max(text.size(), end - at), '\0');
    content.replace(at, text.size(), text);
  }
}

}  // namespace

std::optional<std::string> moved_path(const std::string& path, const Moves& moves) {
  for (const auto& [old_folder, new_folder] : std::views::reverse(moves)) {
    if (is_within(path, old_folder)) return new_folder + path.substr(old_folder.size());
  }
  return std::nullopt;
}

bool names_folder(std::string_view content, std::string_view folder) {
  return find_folder(content, folder, 0) != not_found;
}

std::string relocate(std::string content, const Moves& moves) {
  if (content.find('\0') == not_found) return relocate_text(content, moves);
  relocate_binary(content, moves);
  return content;
}

}  // namespace trun
