#include "base/folders.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/descriptor.hpp"

namespace trun {

// std::filesystem::create_directories cannot give the folders a mode as it makes them.
bool make_folders(const std::string& path, unsigned mode) {
  if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return true;
  if (errno != ENOENT) return false;
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  if (!parent.has_relative_path()) return false;
  return make_folders(parent, mode) && (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST);
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code unreadable;  // An error leaves the iterator at its end.
  for (std::filesystem::directory_iterator entry(path, unreadable), end; entry != end;
       entry.increment(unreadable)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

// std::filesystem::remove_all would stop at the first entry that it cannot remove.
void remove_tree(const std::string& path) {
  if (::unlink(path.c_str()) == 0 || errno != EISDIR) return;
  const std::string prefix = path + "/";
  for (const std::string& name : list_folder(path)) remove_tree(prefix + name);
  ::rmdir(path.c_str());
}

std::string parent_folder(const std::string& path) {
  return std::filesystem::path(path).parent_path();
}

std::string real_path(const std::string& path) {
  std::error_code missing;
  return std::filesystem::canonical(path, missing);
}

bool is_within(const std::string& path, const std::string& folder) {
  return !folder.empty() && path.starts_with(folder) &&
         (path.size() == folder.size() || path[folder.size()] == '/' || folder.ends_with('/'));
}

bool is_folder(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::is_directory(path, unreadable);
}

bool is_regular_file(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable);
}

bool replace_file(const std::string& path, std::string_view content, Durability durability) {
  const std::string temporary = path + ".new" + std::to_string(::getpid());
  make_folders(std::filesystem::path(path).parent_path(), 0700);
  const Descriptor file = open_file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
  const bool is_written = file && write_all(file.get(), content) &&
                          (durability == Durability::cached || ::fdatasync(file.get()) == 0);
  if (is_written && move_into_place(temporary, path)) return true;
  const int error = errno;
  ::unlink(temporary.c_str());
  errno = error;
  return false;
}

bool move_into_place(const std::string& temporary, const std::string& path) {
  // ext4 answers a rename over a file by going to the disk, which can take a busy one a second.
  if (::renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) != 0) {
    return std::rename(temporary.c_str(), path.c_str()) == 0;
  }
  ::unlink(temporary.c_str());
  return true;
}

void sync_folder(const std::string& path) {
  const Descriptor folder = open_file(path, O_RDONLY | O_DIRECTORY);
  if (folder) ::fsync(folder.get());
}

}  // namespace trun
