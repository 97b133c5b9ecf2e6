#include "transport/connect/ssh/settings_lookup.hpp"

#include "transport/connect/ssh/libssh_options.hpp"
#include "transport/connect/ssh/openssh_stream.hpp"

namespace trun {

SettingsLookup::SettingsLookup(EventLoop& loop, Duration limit)
    : loop_(loop),
      limit_(limit),
      account_(current_account()),
      ssh_program_(find_in_path("ssh", environment_value("PATH")).value_or("")),
      uniform_(config_is_uniform(account_.home + "/.ssh", "/etc/ssh")),
      timer_(loop) {}

void SettingsLookup::find(const SshTarget& target, Done done) {
  PendingLookup& request = requests_.emplace_back(PendingLookup{target, std::move(done), nullptr});
  timer_.start(0ms, [this] { answer_requests(); });
  if (ssh_program_.empty()) return;
  if (!defaults_) defaults_ = ask_ssh({"-F", "/dev/null", "--", target.name});
  if (uniform_ && !common_) common_ = ask_ssh({"--", target.name});
  // Given -i, ssh would leave the default identities out of its answer.
  request.answer = uniform_ ? common_
                            : ask_ssh(target_arguments(
                                  {.name = target.name, .user = target.user, .port = target.port}));
}

std::shared_ptr<std::optional<Capture::Result>> SettingsLookup::ask_ssh(
    std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"ssh", "-G", "-T"});
  auto answer = std::make_shared<std::optional<Capture::Result>>();
  captures_.emplace_back(loop_, Command{.program = ssh_program_, .arguments = std::move(arguments)},
                         limit_, [this, answer](Capture::Result result) {
                           *answer = std::move(result);
                           answer_requests();
                         });
  return answer;
}

void SettingsLookup::answer_requests() {
  if (defaults_ && !*defaults_) return;
  const SshOptions defaults = parse_ssh_options(defaults_ ? defaults_->value().output : "");
  for (auto next = requests_.begin(); next != requests_.end();) {
    if (next->answer && !*next->answer) {
      ++next;
      continue;
    }
    const PendingLookup request = std::move(*next);
    next = requests_.erase(next);
    if (!request.answer) {
      request.done(settings_from_libssh(request.target, account_), "");
      continue;
    }
    const Capture::Result& result = request.answer->value();
    SshOptions options = parse_ssh_options(result.output);
    if (uniform_) options.erase("hostname");  // That of whichever host was asked about.
    request.done(settings_from_options(request.target, account_, options, defaults),
                 result.failure);
  }
}

}  // namespace trun
