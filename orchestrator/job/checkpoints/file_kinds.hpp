// Tells by its path what part a file of a checkpoint folder plays.
#pragma once

#include <string>
#include <string_view>

namespace trun {

[[nodiscard]] std::string_view last_name(std::string_view path);
/// The folder of a top entry is empty.
[[nodiscard]] std::string_view folder_part(std::string_view path);

[[nodiscard]] bool is_named_like_log(std::string_view path);
/// Such a file is a log too, if it stays open while others are written.
[[nodiscard]] bool is_named_like_text(std::string_view path);
/// Such a file is about to be renamed.
[[nodiscard]] bool is_named_like_draft(std::string_view path);
/// Settings and notes go along with a save, but are none by themselves.
[[nodiscard]] bool is_named_like_note(std::string_view path);
[[nodiscard]] bool is_named_like_shard(std::string_view path);

[[nodiscard]] std::string without_digits(std::string_view text);

}  // namespace trun
