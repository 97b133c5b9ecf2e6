#include "transport/connect/ssh/openssh_stream.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "transport/connect/ssh/known_hosts.hpp"
#include "transport/connect/ssh/libssh_login.hpp"
#include "transport/io/command_stream.hpp"

namespace trun {
namespace {

constexpr int ssh_failure_status = 255;

struct OpensshLog {
  std::string fingerprint;
  KeyFinding conflict;
  std::vector<std::string> keys_offered;
  bool logged_in = false;
  std::vector<std::string> complaints;  ///< The lines that are not for debugging.
};

std::string_view after(std::string_view line, std::string_view marker) {
  const std::size_t at = line.find(marker);
  return at == std::string_view::npos ? std::string_view() : line.substr(at + marker.size());
}

OpensshLog read_log(std::string_view text) {
  OpensshLog log;
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (const auto key = after(line, "debug1: Server host key: "); !key.empty()) {
      log.fingerprint = printable(key);
    } else if (const auto offer = after(line, "debug1: Offering public key: "); !offer.empty()) {
      log.keys_offered.push_back(printable(split_words(offer)[0]));
    } else if (line.starts_with("Offending ") && contains(line, ":")) {
      const std::string_view place = after(line, " key in ");
      log.conflict.file = printable(place.substr(0, place.rfind(':')));
      log.conflict.line = parse_unsigned(line.substr(line.rfind(':') + 1)).value_or(0);
    } else if (line.starts_with("Authenticated to ") || contains(line, "master session id")) {
      log.logged_in = true;
      log.complaints.clear();
    } else if (!line.empty() && !line.starts_with("debug1: ") && !line.starts_with("OpenSSH_") &&
               !line.starts_with("Transferred: ") && !line.starts_with("Bytes per second: ")) {
      log.complaints.push_back(printable(line));
    }
  }
  return log;
}

Retry retry_after(const std::string& complaints) {
  const auto mentions = [&](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(phrases, [&](auto phrase) { return contains(complaints, phrase); });
  };
  // Behind a jump host, each of these is followed by a closed connection.
  if (mentions({"verification failed", "Permission denied", "Could not resolve", "not known",
                "prohibited", "Unable to negotiate", "not found"})) {
    return Retry::never;
  }
  if (mentions({"Connection refused", "No route to host", "unreachable"})) return Retry::briefly;
  if (mentions({"Connection closed", "Connection reset", "timed out", "Broken pipe"})) {
    return Retry::until_deadline;
  }
  return Retry::never;
}

}  // namespace

std::vector<std::string> target_arguments(const SshTarget& target) {
  std::vector<std::string> arguments;
  if (!target.user.empty()) arguments.insert(arguments.end(), {"-l", target.user});
  if (target.port != 0) arguments.insert(arguments.end(), {"-p", std::to_string(target.port)});
  if (!target.identity.empty()) arguments.insert(arguments.end(), {"-i", target.identity});
  arguments.insert(arguments.end(), {"--", target.name});
  return arguments;
}

StreamEnd explain_openssh_end(const SshSettings& settings, int wait_status, std::string_view text) {
  OpensshLog log = read_log(text);
  const std::string complaints = join(log.complaints, "\n");
  if (WIFSIGNALED(wait_status)) return {.reason = "ssh " + describe_exit(wait_status)};
  if (exit_code_of(wait_status) != ssh_failure_status) {
    return {.reason = describe_agent_end(describe_exit(wait_status), complaints)};
  }
  if (log.logged_in) {
    return {.reason = complaints.empty() ? "trun's agent was killed"
                                         : "the SSH connection closed: " + last_line(complaints)};
  }
  // Without a fingerprint, the key or login that failed is a jump host's, and ssh's words say more.
  if (!log.fingerprint.empty() && contains(complaints, "Host key verification failed")) {
    if (contains(lowercase(complaints), "revoked")) {
      log.conflict.standing = KeyStanding::revoked;
    } else if (contains(complaints, "HAS CHANGED")) {
      log.conflict.standing = KeyStanding::changed;
    }
    return describe_refusal(settings, log.conflict, log.fingerprint);
  }
  if (!log.fingerprint.empty() && (contains(complaints, "Permission denied") ||
                                   contains(complaints, "authentication failures"))) {
    const std::string& identity = settings.target.identity;
    if (!identity.empty() && std::ranges::count(log.keys_offered, identity) == 0) {
      log.keys_offered.push_back(identity + " (missing or unusable)");
    }
    return describe_refused_login(settings, log.keys_offered);
  }
  const std::size_t shown = std::min<std::size_t>(log.complaints.size(), 4);
  return {.reason = shown == 0 ? "ssh failed and did not say why"
                               : join(std::span(log.complaints).last(shown), "\n"),
          .retry = retry_after(complaints)};
}

std::unique_ptr<ByteStream> open_openssh(EventLoop& loop, const std::string& program,
                                         const SshSettings& settings, const std::string& command,
                                         Duration handshake_limit) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(handshake_limit).count();
  std::vector<std::string> arguments{"ssh", "-T", "-x"};
  for (const std::string& option : std::initializer_list<std::string>{
           "BatchMode=yes", "ClearAllForwardings=yes",
           "ControlMaster=no",  // Uses the user's master, but leaves none behind.
           "LogLevel=DEBUG1",   // The only source of the fingerprint and of the keys tried.
           formatted("ConnectTimeout={}", std::max<long>(seconds, 1)),
           // Never "no", which would let a changed key pass.
           formatted("StrictHostKeyChecking={}",
                     settings.accept_new_keys ? "accept-new" : "yes")}) {
    arguments.insert(arguments.end(), {"-o", option});
  }
  // An ssh before 7.6 rejects this option, and cannot have it configured.
  if (std::ranges::count(settings.openssh_options, "remotecommand") > 0)
    arguments.insert(arguments.end(), {"-o", "RemoteCommand=none"});
  for (std::string& argument : target_arguments(settings.target)) {
    arguments.push_back(std::move(argument));
  }
  arguments.push_back(command);
  return CommandStream::open(loop, {.program = program, .arguments = std::move(arguments)},
                             [settings](int wait_status, std::string_view log) {
                               return explain_openssh_end(settings, wait_status, log);
                             });
}

}  // namespace trun
