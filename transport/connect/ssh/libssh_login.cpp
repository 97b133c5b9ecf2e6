#include "transport/connect/ssh/libssh_login.hpp"

#include <libssh/libssh.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace trun {
namespace {

/// Without this, OpenSSL would prompt for the passphrase of a PEM file.
int no_passphrase(const char* /*prompt*/, char* /*buffer*/, std::size_t /*size*/, int /*echo*/,
                  int /*verify*/, void* /*context*/) {
  return -1;
}

}  // namespace

LibsshLogin::LibsshLogin(const SshSettings& settings) {
  if (!settings.target.identity.empty()) sources_.push_back(settings.target.identity);
  if (!settings.identities_only && !environment_value("SSH_AUTH_SOCK").empty()) {
    sources_.emplace_back();
  }
  for (const std::string& path : settings.identity_files) {
    if (path != settings.target.identity && ::access(path.c_str(), F_OK) == 0) {
      sources_.push_back(path);
    }
  }
}

LibsshLogin::Progress LibsshLogin::advance(ssh_session session) {
  for (; next_ < sources_.size(); ++next_, offered_ = false) {
    const std::string& path = sources_[next_];
    if (!offered_ && !path.empty() && !load_key(path)) continue;
    if (!offered_) tried_.push_back(path.empty() ? "ssh-agent's keys" : path);
    offered_ = true;
    const int result = path.empty() ? ssh_userauth_agent(session, nullptr)
                                    : ssh_userauth_publickey(session, nullptr, key_.get());
    if (result == SSH_AUTH_AGAIN) return Progress::waiting;
    if (result == SSH_AUTH_SUCCESS) return Progress::accepted;
    if (result == SSH_AUTH_ERROR) return Progress::broken;
  }
  return Progress::refused;
}

bool LibsshLogin::load_key(const std::string& path) {
  struct stat status{};
  ssh_key key = nullptr;
  if (::stat(path.c_str(), &status) != 0) {
    tried_.push_back(path + " (missing)");
  } else if (status.st_uid == ::getuid() && (status.st_mode & 077) != 0) {
    tried_.push_back(path + " (skipped: others may read it)");
  } else if (ssh_pki_import_privkey_file(path.c_str(), nullptr, no_passphrase, nullptr, &key) !=
             SSH_OK) {
    tried_.push_back(path + " (skipped: it needs a passphrase or is not a key)");
  }
  key_.reset(key, ssh_key_free);
  return key != nullptr;
}

StreamEnd describe_refused_login(const SshSettings& settings,
                                 const std::vector<std::string>& keys_tried) {
  return {.reason = formatted("authentication failed for user {} on port {}; keys tried: {}",
                              settings.user, settings.port,
                              keys_tried.empty() ? "none found" : join(keys_tried, ", ")),
          .hint =
              "trun never prompts: authorize a key with ssh-copy-id, unlock one with ssh-add, "
              "or set user and identity in hosts.toml"};
}

}  // namespace trun
