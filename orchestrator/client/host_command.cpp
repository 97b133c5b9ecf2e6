#include "orchestrator/client/host_command.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <deque>

#include "base/process.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "orchestrator/hosts/host_pattern.hpp"
#include "orchestrator/launcher/host_sessions.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

// Output waits for that of the other hosts, so that it can be folded, but no longer than this.
constexpr Duration fold_wait = 3s;
// A host sends no more than this before it has been printed.
constexpr std::uint32_t held_bytes_max = 1U << 20;

/// Returns each text with its hosts' names, in the order of the hosts.
std::vector<std::pair<std::string, std::string>> fold_equal(const std::vector<Host>& hosts,
                                                            const std::vector<std::string>& texts) {
  std::map<std::string_view, std::vector<std::string>> names;
  for (std::size_t at = 0; at < texts.size(); ++at) names[texts[at]].push_back(hosts[at].name);
  std::vector<std::pair<std::string, std::string>> groups;
  for (const std::string& text : texts) {
    const auto group = names.extract(text);
    if (group && !text.empty()) groups.emplace_back(text, fold_names(group.mapped()));
  }
  return groups;
}

class HostCommand {
 public:
  HostCommand(const JobSpec& spec, const DialOptions& dial)
      : spec_(spec),
        sessions_(
            loop_, spec.host_list.hosts, dial,
            {.on_connected = [this](HostIndex host) { send(host, survey_of(spec_, host)); },
             .on_message = [this](HostIndex host, FromAgent message) { receive(host, message); },
             .on_end = [this](HostIndex host,
                              const Error& reason) { fail(host, reason.text()); }}) {}

  int run() {
    for (const int signal : {SIGINT, SIGTERM}) {
      loop_.on_signal(signal, [this, signal] {
        interrupted_by_ = signal;
        loop_.stop();
      });
    }
    for (HostIndex host{}; host < spec_.host_list.hosts.size(); ++host) {
      visits_.emplace_back(loop_);
      sessions_.connect(host);
    }
    loop_.run();
    print_held(true);
    return summarise();
  }

 private:
  struct Visit {
    explicit Visit(EventLoop& loop) : silence(loop) {}
    Timer silence;
    std::array<std::string, stream_count> held;
    std::array<std::uint32_t, stream_count> credit_used{};
    std::optional<int> status;
    std::string failure;
    bool is_over = false;
  };

  void send(HostIndex host, const ToAgent& message) {
    sessions_.send(std::array{host}, message);
    const Duration limit = spec_.timing.host_timeout;
    visits_[host].silence.start(
        limit, [this, host, limit] { fail(host, "no answer for " + format_duration(limit)); });
  }

  void receive(HostIndex host, FromAgent& message) {
    std::visit(Overloaded{
                   [&](Heartbeat& beat) { send(host, beat); },
                   [&](Facts& facts) { start(host, facts); },
                   [&](Started& started) {
                     if (started.problem) fail(host, started.problem->text());
                   },
                   [&](Output& output) { hold(host, output); },
                   [&](RankExited& exited) {
                     visits_[host].status = exit_code_of(exited.wait_status);
                     send(host, Stop{spec_.timing.failure_grace});
                     send(host, Dismiss{});
                   },
                   [&](Leaving& leaving) { fail(host, leaving.reason); },
                   [&](Finished&) { finish(host); },
                   [](auto&) {},
               },
               message);
  }

  void start(HostIndex host, const Facts& facts) {
    if (!facts.problems.empty()) return fail(host, facts.problems.front().text());
    send(host, Start{.roles = {Role{.is_gang = false}},
                     .ranks = {RankStart{}},
                     .variables = {{"TRUN_HOST", spec_.host_list.hosts[host].name}},
                     .output_credit = held_bytes_max,
                     .binding = Binding::none});
  }

  void hold(HostIndex host, const Output& output) {
    if (output.stream > Stream::err) throw ProtocolError("output on an unknown stream");
    const auto stream = static_cast<std::size_t>(output.stream);
    Visit& visit = visits_[host];
    visit.held[stream] += output.bytes;
    visit.credit_used[stream] += credit_cost(output);
    if (visit.credit_used[stream] >= held_bytes_max / 2) {
      print_held(false);
    } else if (!print_timer_.pending()) {
      print_timer_.start(fold_wait, [this] { print_held(false); });
    }
  }

  void fail(HostIndex host, const std::string& reason) {
    if (!visits_[host].status) visits_[host].failure = printable(reason, 1000);
    finish(host);
  }

  void finish(HostIndex host) {
    sessions_.disconnect(host);
    visits_[host].silence.cancel();
    visits_[host].is_over = true;
    if (std::ranges::all_of(visits_, &Visit::is_over)) loop_.stop();
  }

  /// An unfinished line stays, unless its host is done or it is very long.
  std::string take_lines(HostIndex host, Stream stream, bool is_last) {
    Visit& visit = visits_[host];
    const auto at = static_cast<std::size_t>(stream);
    if (const std::uint32_t used = std::exchange(visit.credit_used[at], 0); used > 0)
      sessions_.send(std::array{host}, OutputCredit{stream, used});
    std::string& held = visit.held[at];
    const bool takes_all = is_last || visit.is_over || held.size() >= held_bytes_max;
    if (takes_all && !held.empty() && !held.ends_with('\n')) held += '\n';
    const std::size_t size = held.rfind('\n') + 1;
    std::string lines = held.substr(0, size);
    held.erase(0, size);
    return lines;
  }

  void print_held(bool is_last) {
    print_timer_.cancel();
    for (const Stream stream : {Stream::out, Stream::err}) {
      std::vector<std::string> texts;
      for (HostIndex host{}; host < visits_.size(); ++host)
        texts.push_back(take_lines(host, stream, is_last));
      for (auto& [text, names] : fold_equal(spec_.host_list.hosts, texts)) {
        text.pop_back();
        std::string shown;
        for (const std::string_view line : split(text, '\n'))
          shown += formatted("{}: {}\n", names, line);
        if (!write_all(stream == Stream::out ? STDOUT_FILENO : STDERR_FILENO, shown))
          throw_errno("cannot print the output");
      }
    }
  }

  [[nodiscard]] int summarise() const {
    int result = interrupted_by_ == 0 ? 0 : exit_status::signal_base + interrupted_by_;
    std::vector<std::string> fates;
    for (const Visit& visit : visits_) {
      if (result == 0) result = visit.status.value_or(exit_status::host);
      fates.push_back(visit.status ? formatted("exit status {}", *visit.status) : visit.failure);
      if (fates.back().empty()) fates.back() = "not finished";
    }
    for (const auto& [fate, names] : fold_equal(spec_.host_list.hosts, fates))
      print_note(formatted("{}: {}", names, fate));
    return result;
  }

  const JobSpec& spec_;
  EventLoop loop_;
  HostSessions sessions_;
  std::deque<Visit> visits_;
  Timer print_timer_{loop_};
  int interrupted_by_ = 0;
};

}  // namespace

int run_on_every_host(const JobSpec& spec, const DialOptions& dial) {
  raise_open_file_limit();
  return HostCommand(spec, dial).run();
}

}  // namespace trun
