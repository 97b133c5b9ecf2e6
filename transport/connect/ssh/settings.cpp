#include "transport/connect/ssh/settings.hpp"

#include <glob.h>

#include <algorithm>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

// Options that the libssh route applies itself, or that have no bearing on a batch session.
// A login that needs GSSAPI or a prompt fails there first, and is then handed to ssh.
constexpr std::string_view covered_options =
    " host hostname user port identityfile identitiesonly userknownhostsfile globalknownhostsfile"
    " hashknownhosts stricthostkeychecking kexalgorithms ciphers macs addkeystoagent batchmode"
    " clearallforwardings connectionattempts connecttimeout controlmaster controlpersist"
    " dynamicforward escapechar exitonforwardfailure fingerprinthash forwardx11 forwardx11timeout"
    " forwardx11trusted gssapiauthentication kbdinteractiveauthentication localforward loglevel"
    " numberofpasswordprompts passwordauthentication remoteforward requesttty serveralivecountmax"
    " serveraliveinterval tcpkeepalive updatehostkeys visualhostkey xauthlocation ";

bool is_covered(const std::string& option, const std::vector<std::string>& values) {
  if (option == "sendenv") {  // Distributions send the locale; trun forwards what it documents.
    return std::ranges::all_of(values, [](const std::string& pattern) {
      return pattern.starts_with("LANG") || pattern.starts_with("LC_") ||
             contains(pattern, "COLOR");
    });
  }
  if (option == "identityfile") {  // ssh -G leaves their tokens unexpanded.
    return std::ranges::none_of(values, [](const std::string& path) {
      return path.find_first_of("%$") != std::string::npos;
    });
  }
  return contains(covered_options, " " + option + " ");
}

std::vector<std::string> as_paths(const std::vector<std::string_view>& words,
                                  const Account& account) {
  std::vector<std::string> paths;
  for (const std::string_view word : words) {
    if (word == "none") continue;
    paths.push_back(word.starts_with("~/") ? account.home + std::string(word.substr(1))
                                           : std::string(word));
  }
  return paths;
}

std::vector<std::string> matching_files(const std::string& pattern) {
  glob_t found{};
  ::glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

/// Errs towards "no", which only costs a run of ssh -G for each host.
bool file_is_uniform(const std::string& path, const std::string& folder, int depth) {
  constexpr std::size_t config_bytes_max = std::size_t{1} << 20;
  constexpr int depth_max = 4;
  auto content = read_file(path, config_bytes_max);
  if (!content) return !is_regular_file(path);
  std::ranges::replace(*content, '=', ' ');
  for (const std::string_view line : split(*content, '\n')) {
    const auto words = split_words(line);
    if (words.empty() || words[0].starts_with('#')) continue;
    const std::string keyword = lowercase(words[0]);
    if (line.find_first_of("%\"'\\$") != std::string_view::npos || keyword == "match" ||
        keyword == "hostname" || keyword.starts_with("canonical") ||
        (keyword == "host" && (words.size() != 2 || words[1] != "*"))) {
      return false;
    }
    if (keyword != "include") continue;
    for (const std::string_view word : std::span(words).subspan(1)) {
      if (word.starts_with('~') || depth == depth_max) return false;
      const auto files =
          matching_files(formatted("{}{}", word[0] == '/' ? "" : folder + "/", word));
      for (const std::string& file : files) {
        if (!file_is_uniform(file, folder, depth + 1)) return false;
      }
    }
  }
  return true;
}

}  // namespace

bool SshSettings::uses_proxy() const {
  return std::ranges::any_of(openssh_options, [](const std::string& option) {
    return option == "proxyjump" || option == "proxycommand";
  });
}

SshOptions parse_ssh_options(std::string_view text) {
  SshOptions options;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t space = line.find(' ');
    if (space == std::string_view::npos) continue;
    options[lowercase(line.substr(0, space))].emplace_back(line.substr(space + 1));
  }
  return options;
}

SshSettings default_settings(const SshTarget& target, const Account& account) {
  return {
      .target = target,
      .hostname = lowercase(target.name),
      .user = target.user.empty() ? account.name : target.user,
      .port = target.port == 0 ? std::uint16_t{22} : target.port,
      .identity_files =
          as_paths({"~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"}, account),
      .user_known_hosts = as_paths({"~/.ssh/known_hosts", "~/.ssh/known_hosts2"}, account),
      .global_known_hosts = {"/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"},
  };
}

SshSettings settings_from_options(const SshTarget& target, const Account& account,
                                  const SshOptions& options, const SshOptions& defaults) {
  const auto first = [](const SshOptions& from, std::string_view option) {
    const auto entry = from.find(option);
    return entry == from.end() ? std::string_view() : std::string_view(entry->second.front());
  };
  const auto value = [&](std::string_view option) { return first(options, option); };
  const auto if_chosen = [&](std::string_view option) {
    return std::string(value(option) == first(defaults, option) ? "" : value(option));
  };

  SshSettings settings = default_settings(target, account);
  if (!value("hostname").empty()) settings.hostname = value("hostname");
  if (target.user.empty()) settings.user = value("user");
  if (target.port == 0) {
    settings.port = static_cast<std::uint16_t>(parse_unsigned(value("port")).value_or(22));
  }
  const auto identities = options.find("identityfile");
  if (identities != options.end()) {
    settings.identity_files =
        as_paths({identities->second.begin(), identities->second.end()}, account);
  }
  settings.identities_only = value("identitiesonly") == "yes";
  settings.user_known_hosts = as_paths(split_words(value("userknownhostsfile")), account);
  settings.global_known_hosts = as_paths(split_words(value("globalknownhostsfile")), account);
  settings.hash_known_hosts = value("hashknownhosts") == "yes";
  const std::string_view checking = value("stricthostkeychecking");
  settings.accept_new_keys = checking == "accept-new" || checking == "false" || checking == "no";
  settings.key_exchanges = if_chosen("kexalgorithms");
  settings.ciphers = if_chosen("ciphers");
  settings.macs = if_chosen("macs");
  for (const auto& [option, values] : options) {
    const auto standard = defaults.find(option);
    if (standard != defaults.end() && standard->second == values) continue;
    if (!is_covered(option, values)) settings.openssh_options.push_back(option);
  }
  return settings;
}

bool config_is_uniform(const std::string& user_folder, const std::string& system_folder) {
  return file_is_uniform(user_folder + "/config", user_folder, 0) &&
         file_is_uniform(system_folder + "/ssh_config", system_folder, 0);
}

}  // namespace trun
