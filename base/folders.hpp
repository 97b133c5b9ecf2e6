// Makes, lists and removes folders, and replaces files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trun {

/// Works like `mkdir -p`. Returns false with errno set.
bool make_folders(const std::string& path, unsigned mode);

/// Returns the names in a folder, in no order, or none if it cannot be read.
[[nodiscard]] std::vector<std::string> list_folder(const std::string& path);

/// Works like `rm -rf`, and follows no link.
void remove_tree(const std::string& path);

/// Says whether a write must outlast a power cut, at the price of waiting for the disk.
enum class Durability : std::uint8_t { cached, on_disk };

/// A reader sees the old content or the new, never a part. After a power cut, that holds only for
/// `on_disk`, and the new content is there for certain only after `sync_folder`.
/// Returns false with errno set.
bool replace_file(const std::string& path, std::string_view content,
                  Durability durability = Durability::cached);

/// Renames a file over another, without waiting for the disk. Returns false with errno set.
bool move_into_place(const std::string& temporary, const std::string& path);

/// Waits until the folder's list of names is on the disk.
void sync_folder(const std::string& path);

/// Returns all before the last slash, which is empty if there is none.
[[nodiscard]] std::string parent_folder(const std::string& path);
/// Resolves every link. The result is empty if the path leads nowhere.
[[nodiscard]] std::string real_path(const std::string& path);
/// Tells by the names alone whether a path is a folder or lies under it.
[[nodiscard]] bool is_within(const std::string& path, const std::string& folder);

[[nodiscard]] bool is_folder(const std::string& path);
[[nodiscard]] bool is_regular_file(const std::string& path);

}  // namespace trun
