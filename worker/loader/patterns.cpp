#include "worker/loader/patterns.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/file_names.hpp"
#include "worker/loader/limits.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t none = std::string::npos;
constexpr const char* wildcards = "*?[";
constexpr unsigned folder_depth_max = 32;

bool exists(const std::string& path, mode_t* kind = nullptr) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return errno == EACCES;  // Opening it will say so.
  if (kind != nullptr) *kind = status.st_mode;
  return true;
}

void require_few(std::uint64_t count, std::string_view pattern) {
  if (count <= files_max) return;
  worker::refuse(formatted("{} goes past the limit of {} files; join them into larger ones",
                           quote(pattern), files_max));
}

/// Returns no choice for braces that are just part of a name.
std::vector<std::string> choices_in(std::string_view inside) {
  std::vector<std::string> choices;
  if (contains(inside, ",")) {
    for (const std::string_view choice : split(inside, ',')) choices.emplace_back(choice);
  } else if (const std::size_t dots = inside.find(".."); dots != none) {
    const auto first = parse_unsigned(inside.substr(0, dots));
    const auto last = parse_unsigned(inside.substr(dots + 2));
    if (!first || !last || *first > *last) return {};
    require_few(*last - *first, inside);
    for (std::uint64_t step = 0; step <= *last - *first; ++step) {
      choices.push_back(formatted("{:0{}}", *first + step, dots));
    }
  }
  return choices;
}

/// Removes "." and empty parts, so that a file has one name.
std::string tidy(std::string_view path) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '/')) {
    if (!part.empty() && part != ".") parts.emplace_back(part);
  }
  return (path.starts_with('/') ? "/" : "") + join(parts, "/");
}

std::vector<std::string> names_in(const std::string& folder) {
  const std::string path = folder.empty() ? "." : folder;
  if (::access(path.c_str(), R_OK | X_OK) != 0 && errno != ENOENT && errno != ENOTDIR) {
    worker::refuse(formatted("cannot list {}: {}", quote(path), errno_text(errno)));
  }
  return list_folder(path);
}

/// `folder` is empty or ends in a slash.
void walk(const std::string& folder, std::span<const std::string_view> parts,
          std::vector<std::string>& found) {
  const std::string part(parts.front());
  const auto take = [&](const std::string& path) {
    if (parts.size() > 1) {
      walk(path + "/", parts.subspan(1), found);
    } else if (!is_folder(path)) {
      require_few(found.size() + 1, folder + part);
      found.push_back(path);
    }
  };
  if (part.find_first_of(wildcards) == none || (part != "**" && exists(folder + part))) {
    if (parts.size() > 1 || exists(folder + part)) take(folder + part);
    return;
  }
  if (part == "**" && parts.size() > 1) walk(folder, parts.subspan(1), found);
  for (const std::string& name : names_in(folder)) {
    if (::fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
    // `**` enters no link, which could lead in a circle.
    if (mode_t kind = 0; part == "**" && exists(folder + name, &kind) && S_ISDIR(kind)) {
      walk(folder + name + "/", parts, found);
    } else if (part != "**" || parts.size() == 1) {
      take(folder + name);
    }
  }
}

bool is_parquet(const std::string& path) {
  if (const trun_format named = format_of_name(path); named != TRUN_FORMAT_AUTO)
    return named == TRUN_FORMAT_PARQUET;
  std::string head(4, '\0');
  const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
  return file && ::pread(file.get(), head.data(), head.size(), 0) > 0 && head == "PAR1";
}

/// Returns false as soon as it meets a file that is not Parquet.
bool walk_parquet(const std::string& folder, std::vector<std::string>& found, unsigned depth = 0) {
  if (depth > folder_depth_max) {
    worker::refuse(
        formatted("{} is more than {} folders deep; look for a link that leads in a circle",
                  quote(folder), folder_depth_max));
  }
  std::vector<std::string> folders;
  for (const std::string& name : names_in(folder)) {
    if (name.starts_with('.') || name.starts_with('_')) continue;
    if (is_folder(folder + name)) {
      folders.push_back(folder + name + "/");
      continue;
    }
    if (!is_parquet(folder + name)) return false;
    require_few(found.size() + 1, folder);
    found.push_back(folder + name);
  }
  return std::ranges::all_of(
      folders, [&](const std::string& each) { return walk_parquet(each, found, depth + 1); });
}

void refuse_url(std::string_view text) {
  const std::size_t end = text.find("://");
  if (end == none || end == 0 || contains(text.substr(0, end), "/")) return;
  worker::refuse(
      formatted("{} is a URL, and the loader reads only files; download them to the "
                "hosts or mount the bucket, and name their folder",
                quote(text)));
}

}  // namespace

std::vector<std::string> expand_braces(const std::string& pattern) {
  std::vector<std::string> results{""};
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::size_t close = rest.find('}');
    const std::string_view piece = rest.substr(0, close == none ? none : close + 1);
    rest.remove_prefix(piece.size());
    const std::size_t open = close == none ? none : piece.rfind('{');
    std::vector<std::string> choices;
    if (open != none) choices = choices_in(piece.substr(open + 1, close - open - 1));
    const std::string_view lead = choices.empty() ? piece : piece.substr(0, open);
    if (choices.empty()) choices.emplace_back();
    require_few(results.size() * choices.size(), pattern);
    for (const std::string& start : std::exchange(results, {})) {
      for (const std::string& choice : choices) {
        results.push_back(formatted("{}{}{}", start, lead, choice));
      }
    }
  }
  return results;
}

Patterns::Patterns(const std::vector<std::string>& given) {
  for (const std::string& text : given) {
    if (text.empty() || text.size() > PATH_MAX) {
      worker::refuse(formatted("a pattern must have from 1 to {} bytes", PATH_MAX));
    }
    refuse_url(text);
    for (std::string& each : exists(text) ? std::vector{text} : expand_braces(text)) {
      require_few(entries_.size() + 1, text);
      const bool names_folder = is_folder(each);
      std::string pattern = tidy(names_folder ? each + "/*" : each);
      entries_.push_back({std::move(each), std::move(pattern), names_folder});
    }
  }
  if (entries_.empty()) return;
  root_ = entries_.front().pattern.substr(0, entries_.front().pattern.find_first_of(wildcards));
  for (const Entry& entry : entries_) {
    root_.erase(std::ranges::mismatch(root_, entry.pattern).in1, root_.end());
  }
  root_.resize(root_.rfind('/') + 1);
}

std::vector<std::string> find_matches(const std::string& pattern) {
  std::vector<std::string> found;
  walk("", split(pattern, '/'), found);
  return found;
}

std::vector<std::string> find_matches(const Patterns::Entry& entry) {
  if (!entry.is_folder) return find_matches(entry.pattern);
  std::vector<std::string> found;
  const std::string folder = entry.pattern.substr(0, entry.pattern.size() - 1);
  if (walk_parquet(folder, found) && !found.empty()) return found;
  return find_matches(entry.pattern);
}

}  // namespace trun::loader
