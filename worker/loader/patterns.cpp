#include "worker/loader/patterns.hpp"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "transport/folders.hpp"
#include "transport/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/loader/limits.hpp"

namespace trun::loader {
namespace {

constexpr std::size_t none = std::string::npos;
constexpr const char* wildcards = "*?[";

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

/// None, for braces that are just part of a name.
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

/// Without "." and empty parts, so that a file has one name.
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
    for (std::string& each : exists(text) ? std::vector{text} : expand_braces(text)) {
      require_few(entries_.size() + 1, text);
      std::string pattern = tidy(is_folder(each) ? each + "/*" : each);
      entries_.push_back({std::move(each), std::move(pattern)});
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

}  // namespace trun::loader
