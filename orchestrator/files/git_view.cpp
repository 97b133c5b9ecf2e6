#include "orchestrator/files/git_view.hpp"

#include "base/captured_run.hpp"
#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr Duration git_timeout = 60s;
constexpr std::size_t excludes_bytes_max = std::size_t{4} << 20;

/// Returns what git prints, or nothing if it fails.
std::optional<std::string> run_git(const std::string& folder, std::vector<std::string> arguments) {
  const auto git = find_in_path("git", environment_value("PATH"));
  if (!git) return std::nullopt;
  arguments.insert(arguments.begin(), {"git", "-c", "core.fsmonitor="});
  CapturedRun run = run_captured(
      {.program = *git, .arguments = std::move(arguments), .folder = folder}, git_timeout);
  if (run.start_error != 0 || run.wait_status != 0 || run.truncated) return std::nullopt;
  return std::move(run.out);
}

std::string read_patterns(const std::string& folder, std::string_view named) {
  const std::string path =
      formatted("{}{}", named.starts_with('/') ? "" : folder + "/", trim(named));
  return read_file(path, excludes_bytes_max).value_or("") + "\n";
}

}  // namespace

GitView ask_git(const std::string& folder) {
  const auto listing = run_git(folder, {"ls-files", "-z", "--recurse-submodules"});
  if (!listing) return {};
  GitView view;
  for (std::string_view path : split(*listing, '\0')) {
    while (!path.empty() && view.tracked.emplace(path).second && contains(path, "/")) {
      path = path.substr(0, path.rfind('/'));
    }
  }
  std::string settings = environment_value("XDG_CONFIG_HOME");
  if (settings.empty()) settings = home_folder() + "/.config";
  const auto of_user = run_git(folder, {"config", "--path", "core.excludesFile"});
  const auto of_repository = run_git(folder, {"rev-parse", "--git-path", "info/exclude"});
  view.excludes = read_patterns(folder, of_user.value_or(settings + "/git/ignore")) +
                  read_patterns(folder, of_repository.value_or(""));
  return view;
}

}  // namespace trun
