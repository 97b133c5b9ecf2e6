#include "orchestrator/pull/checkpoint_choice.hpp"

#include <algorithm>
#include <filesystem>

#include "base/folders.hpp"
#include "orchestrator/job/checkpoints/file_kinds.hpp"

namespace trun {
namespace {

std::filesystem::path tidy_path(const std::filesystem::path& path) {
  return (path / "").lexically_normal().parent_path();
}

/// Returns the position of a host that holds the content.
std::map<std::string_view, std::size_t> find_holders(const std::vector<Outputs>& answers) {
  std::map<std::string_view, std::size_t> holders;
  for (std::size_t host = 0; host < answers.size(); ++host) {
    const Outputs& answer = answers[host];
    for (std::size_t at = 0; at < std::min(answer.has.size(), answer.generation_files.size());
         ++at) {
      if (answer.has[at] != 0) holders.emplace(answer.generation_files[at].digest, host);
    }
  }
  return holders;
}

}  // namespace

std::string place_of_checkpoints(const JobStatus& status) {
  const std::string& job_folder = status.folders.front().path;
  const std::filesystem::path folder =
      tidy_path(std::filesystem::path(job_folder) / status.checkpoint_folder);
  const bool is_inside =
      is_within(folder, job_folder) && !status.checkpoint_folder.starts_with("~/");
  return is_inside ? folder.lexically_relative(job_folder) : folder.filename();
}

std::uint32_t prefer_generation(const JobStatus& status, const std::vector<std::string>& paths,
                                const std::vector<Outputs>& answers,
                                std::vector<HostOutputs>& hosts) {
  const auto newest = std::ranges::max_element(answers, {}, &Outputs::generation);
  if (newest == answers.end() || newest->generation == 0) return 0;
  const std::map<std::string_view, std::size_t> holders = find_holders(answers);
  const auto is_held = [&](const FileEntry& file) { return holders.contains(file.digest); };
  if (!std::ranges::all_of(newest->generation_files, is_held)) return 0;

  const std::string place = place_of_checkpoints(status);
  std::set<std::string> logs;
  for (const FileEntry& file : newest->generation_files) {
    if ((file.traits & FileEntry::is_log) != 0) logs.insert(place + "/" + file.path);
  }
  std::set<std::string> live_logs;
  for (HostOutputs& host : hosts) {
    std::erase_if(host.files, [&](const FileEntry& file) {
      if (!is_within(file.path, place)) return false;
      const bool is_log = logs.contains(file.path) || is_named_like_log(file.path);
      if (is_log) live_logs.insert(file.path);
      return !is_log;
    });
  }
  bool has_taken = false;
  for (FileEntry file : newest->generation_files) {
    file.path.insert(0, place + "/");
    const auto holds = [&](const std::string& path) {
      return tidy_path(path) == "." || is_within(file.path, tidy_path(path));
    };
    if (file.is_folder() || live_logs.contains(file.path) ||
        (!paths.empty() && std::ranges::none_of(paths, holds))) {
      continue;
    }
    hosts[holders.at(file.digest)].checkpoint_files.push_back(std::move(file));
    has_taken = true;
  }
  return has_taken ? newest->generation : 0;
}

}  // namespace trun
