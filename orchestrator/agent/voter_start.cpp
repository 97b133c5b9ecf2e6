#include "orchestrator/agent/voter_start.hpp"

#include <algorithm>

#include "base/folders.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "transport/connect/own_binary.hpp"

namespace trun {
namespace {

constexpr std::size_t logind_file_bytes_max = std::size_t{1} << 20;

/// Reads the files in the order of logind.conf(5), in which a later setting wins.
Variables read_logind_settings() {
  std::map<std::string, std::string> files{{"", "/usr/lib/systemd/logind.conf"}};
  if (is_regular_file("/etc/systemd/logind.conf")) files[""] = "/etc/systemd/logind.conf";
  for (const char* top : {"/usr/lib", "/usr/local/lib", "/run", "/etc"}) {
    const std::string folder = formatted("{}/systemd/logind.conf.d/", top);
    for (const std::string& name : list_folder(folder)) {
      if (name.ends_with(".conf")) files[name] = folder + name;
    }
  }
  Variables settings;
  for (const auto& [name, path] : files) {
    const std::string text = read_file(path, logind_file_bytes_max).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      const std::size_t equals = line.find('=');
      if (equals == std::string_view::npos) continue;
      settings[std::string(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
    }
  }
  return settings;
}

bool kills_at_logout(const std::string& user) {
  Variables settings = read_logind_settings();
  settings.try_emplace("KillExcludeUsers", "root");
  const auto names_user = [&](const char* key) {
    return std::ranges::count(split_words(settings[key]), user) > 0;
  };
  if (names_user("KillExcludeUsers")) return false;
  if (!settings["KillOnlyUsers"].empty()) return names_user("KillOnlyUsers");
  return std::ranges::count(split_words("1 yes y true t on"),
                            lowercase(settings["KillUserProcesses"])) > 0;
}

}  // namespace

std::optional<Error> problem_with_logout() {
  const std::string user = current_account().name;
  if (!kills_at_logout(user) || is_regular_file("/var/lib/systemd/linger/" + user))
    return std::nullopt;
  return Error(ErrorCode::system,
               "it kills a user's processes at logout (KillUserProcesses in logind.conf), and so "
               "would kill the job",
               "run loginctl enable-linger there, or leave it out with --exclude");
}

Descriptor start_voter(const StartVoter& order, std::vector<int> locks) {
  const Descriptor input = memory_file(encode(order));
  Pipe answer = make_pipe();
  Command command{.program = own_binary_path(),
                  .arguments = {"trun", voter_argument},
                  .folder = "/",
                  .standard_streams = {input.get(), answer.writer.get(), -1},
                  .dies_with_parent = false,
                  .kept_descriptors = std::move(locks)};
  // A user who lingers may keep processes, but only outside the session's scope.
  const auto scope_tool = find_in_path("systemd-run", environment_value("PATH"));
  if (scope_tool && is_folder("/run/systemd/system") && kills_at_logout(current_account().name)) {
    command.arguments = {"systemd-run", "--user",        "--scope",
                         "--quiet",     command.program, voter_argument};
    command.program = *scope_tool;
  }
  if (const int error = spawn(command).error; error != 0) {
    throw Error(ErrorCode::system, "cannot start a voter: " + errno_text(error));
  }
  return std::move(answer.reader);
}

VoterStarted await_voter(const Descriptor& answer) try {
  const std::string bytes = read_all(answer.get(), logind_file_bytes_max).value_or("");
  return WireReader(bytes).read<VoterStarted>();
} catch (const ProtocolError&) {
  return {Error(ErrorCode::system, "its voter ended at once")};
}

}  // namespace trun
