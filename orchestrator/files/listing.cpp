#include "orchestrator/files/listing.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>

#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {

bool is_truns_own(std::string_view name) {
  constexpr std::string_view start = ".trun-";
  if (!name.starts_with(start)) return false;
  name.remove_prefix(start.size());
  return name == "lock" || name == "pull" || name.starts_with("files") ||
         name.starts_with("copy-") || name.starts_with("job-") || name.starts_with("checkpoints") ||
         parse_unsigned(name);
}

std::string source_of(const Sources& sources, std::string_view path) {
  for (std::size_t end = path.size(); end != std::string_view::npos;
       end = path.rfind('/', end - 1)) {
    const auto top = sources.find(path.substr(0, end));
    if (top != sources.end()) return top->second + std::string(path.substr(end));
  }
  return formatted("{}/{}", sources.at(""), path);
}

bool Listing::add(const std::string& source, const std::string& top, LeaveOut leave_out) {
  struct stat status{};
  if (::stat(source.c_str(), &status) != 0) return false;
  sources[top] = source;
  top_ = top;
  leave_out_ = std::move(leave_out);
  visit(source, top, status);
  return true;
}

void Listing::visit(const std::string& source, const std::string& path, struct stat status) {
  std::optional<std::string> target;
  if (S_ISLNK(status.st_mode)) {
    target = target_to_keep(source, path);
    if (!target && ::stat(source.c_str(), &status) != 0) return;
  }
  const bool is_folder = S_ISDIR(status.st_mode);
  const std::pair identity{status.st_dev, status.st_ino};
  if (is_folder ? std::ranges::count(open_folders_, identity) > 0
                : !S_ISREG(status.st_mode) && !target) {
    return;
  }
  if (leave_out_ && !path.empty() && leave_out_(path, status)) return;
  if (entries.size() == manifest_entries_max) {
    throw UsageError(formatted("{} is over the limit of {} files and folders; pack it into shards",
                               quote(sources.at(top_)), manifest_entries_max));
  }
  if (!path.empty()) {
    entries.push_back(entry_of(path, status));
    if (target) entries.back().digest = std::move(*target);
    stamps.push_back({static_cast<std::int64_t>(status.st_ino), nanoseconds_of(status.st_ctim)});
  }
  if (!is_folder) return;
  open_folders_.push_back(identity);
  enter(source + "/", path.empty() ? "" : path + "/");
  open_folders_.pop_back();
}

void Listing::enter(const std::string& source, const std::string& path) {
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> folder(::opendir(source.c_str()));
  const auto note_failure = [&](const std::string& name) {
    if (errno == ENOENT) return;
    unreadable.push_back(formatted("{}: {}", quote(source + name), errno_text(errno)));
  };
  if (!folder) {
    note_failure("");
    return;
  }
  std::vector<std::string> names;
  while (const dirent* found = ::readdir(folder.get())) {  // NOLINT(concurrency-mt-unsafe)
    const std::string_view name = found->d_name;
    if (name != "." && name != ".." && !is_truns_own(name)) names.emplace_back(name);
  }
  std::ranges::sort(names);
  for (const std::string& name : names) {
    struct stat status{};
    if (::fstatat(::dirfd(folder.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      visit(source + name, path + name, status);
    } else {
      note_failure(name);
    }
  }
}

std::optional<std::string> Listing::target_to_keep(const std::string& source,
                                                   const std::string& path) const {
  namespace fs = std::filesystem;
  std::error_code broken;
  fs::path target = fs::read_symlink(source, broken);
  if (outer_links_ == OuterLinks::kept) return target;
  const fs::path folder = fs::path(path).parent_path();
  if (target.is_relative() && is_within((folder / target).lexically_normal(), top_)) return target;
  const fs::path real = fs::canonical(source, broken);
  if (broken) return target;
  const fs::path real_top = fs::canonical(sources.at(top_), broken);
  if (is_within(real, real_top)) {
    return (top_ / real.lexically_relative(real_top)).lexically_normal().lexically_relative(folder);
  }
  // A link to a folder above would bring in all that lies beside the top.
  if (is_within(real_top, real)) return target;
  return std::nullopt;
}

}  // namespace trun
