#pragma once

#include <string>
#include <vector>

namespace trun {

/// Like `mkdir -p`. False with errno set.
bool make_folders(const std::string& path, unsigned mode);

/// The names in a folder, in no order; none if it cannot be read.
[[nodiscard]] std::vector<std::string> list_folder(const std::string& path);

/// Like `rm -rf`; follows no link.
void remove_tree(const std::string& path);

/// A reader sees the old content or the new, never a part. False with errno set.
bool replace_file(const std::string& path, std::string_view content);

[[nodiscard]] bool is_folder(const std::string& path);
[[nodiscard]] bool is_regular_file(const std::string& path);

}  // namespace trun
