#include "transport/folders.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "transport/descriptor.hpp"

namespace trun {

bool make_folders(const std::string& path, unsigned mode) {
  if (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST) return true;
  const std::size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == std::string::npos) return false;
  return make_folders(path.substr(0, slash), mode) &&
         (::mkdir(path.c_str(), mode) == 0 || errno == EEXIST);
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  DIR* folder = ::opendir(path.c_str());
  if (folder == nullptr) return names;
  while (const dirent* entry = ::readdir(folder)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  ::closedir(folder);
  return names;
}

void remove_tree(const std::string& path) {
  if (::unlink(path.c_str()) == 0 || errno != EISDIR) return;
  const std::string prefix = path + "/";
  for (const std::string& name : list_folder(path)) remove_tree(prefix + name);
  ::rmdir(path.c_str());
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_regular_file(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

bool replace_file(const std::string& path, std::string_view content) {
  const std::string temporary = path + ".new" + std::to_string(::getpid());
  make_folders(path.substr(0, path.rfind('/')), 0700);
  const Descriptor file = open_file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
  // ext4 answers a rename over a file by going to the disk, which can take a busy one a second.
  const bool replaced =
      file && write_all(file.get(), content) &&
      (::renameat2(AT_FDCWD, temporary.c_str(), AT_FDCWD, path.c_str(), RENAME_EXCHANGE) == 0 ||
       std::rename(temporary.c_str(), path.c_str()) == 0);
  const int error = errno;
  ::unlink(temporary.c_str());
  errno = error;
  return replaced;
}

}  // namespace trun
