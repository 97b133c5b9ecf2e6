#include "orchestrator/client/host_calls.hpp"

#include <algorithm>
#include <array>

#include "base/secret.hpp"

namespace trun {
namespace {

// An agent sends a heartbeat in each tenth of its lease, so a broken session shows soon.
constexpr Duration session_lease = 20s;
constexpr Duration silence_max = 8s;

}  // namespace

HostCalls::HostCalls(DialOptions options) : HostCalls(std::move(options), {}) {}

HostCalls::HostCalls(DialOptions options, JobSpec spec)
    : spec_(std::move(spec)),
      sessions_(
          loop_, spec_.host_list.hosts, std::move(options),
          {.on_connected = [this](HostIndex host) { open(host); },
           .on_message = [this](HostIndex host,
                                FromAgent message) { receive(host, std::move(message)); },
           .on_end = [this](HostIndex host, const Error& reason) { fail(host, reason.text()); }}),
      states_(spec_.host_list.hosts.size()) {
  spec_.token = random_hex(16);
  spec_.command = {"trun"};
  spec_.request.gpus_per_rank = 0;
  spec_.timing.host_timeout = session_lease;
  spec_.dry_run = true;
  check_silence();
}

HostIndex HostCalls::index_of(const Host& host) {
  std::vector<Host>& hosts = spec_.host_list.hosts;
  const Host login = login_of(host);
  const auto known = std::ranges::find_if(
      hosts, [&](const Host& each) { return each.fields() == login.fields(); });
  if (known != hosts.end()) return HostIndex(known - hosts.begin());
  hosts.push_back(login);
  states_.emplace_back();
  sessions_.make_room_for_new_hosts();
  return HostIndex(hosts.size() - 1);
}

std::string HostCalls::failure_of(HostIndex host) const {
  return states_[host].failure.empty() ? "it does not answer" : states_[host].failure;
}

void HostCalls::ask(HostIndex host, ToAgent question, Take take) {
  Session& session = states_[host];
  session.takers.push_back(std::move(take));
  if (session.state == Session::State::open) {
    sessions_.send(std::array{host}, question);
    return;
  }
  session.unsent.push_back(std::move(question));
  if (std::exchange(session.state, Session::State::dialling) == Session::State::closed)
    sessions_.connect(host);
}

void HostCalls::open(HostIndex host) {
  Session& session = states_[host];
  session.state = Session::State::open;
  session.heard = Clock::now();
  session.failure.clear();
  sessions_.send(std::array{host}, survey_of(spec_, host));
  for (const ToAgent& question : std::exchange(session.unsent, {}))
    sessions_.send(std::array{host}, question);
}

void HostCalls::receive(HostIndex host, FromAgent message) {
  Session& session = states_[host];
  session.heard = Clock::now();
  if (const auto* beat = std::get_if<Heartbeat>(&message)) sessions_.send(std::array{host}, *beat);
  const bool is_answer =
      std::holds_alternative<RecordCopies>(message) || std::holds_alternative<LogPieces>(message) ||
      std::holds_alternative<UseReport>(message) || std::holds_alternative<JobAnswer>(message);
  if (!is_answer || session.takers.empty()) return;
  const Take take = std::move(session.takers.front());
  session.takers.pop_front();
  if (take) take(std::move(message));
  if (is_done_ && is_done_()) loop_.stop();
}

void HostCalls::fail(HostIndex host, const std::string& reason) {
  sessions_.disconnect(host);
  const Session failed = std::exchange(states_[host], {.failure = reason});
  for (const Take& take : failed.takers) {
    if (take) take(std::nullopt);
  }
  if (is_done_ && is_done_()) loop_.stop();
}

void HostCalls::check_silence() {
  silence_timer_.start(1s, [this, set_at = Clock::now()] {
    // While the loop did not run, nothing could be heard.
    const bool has_run = Clock::now() - set_at < 2s;
    for (HostIndex host{}; host < states_.size(); ++host) {
      Session& session = states_[host];
      if (!has_run) session.heard = Clock::now();
      if (session.state == Session::State::open && Clock::now() - session.heard > silence_max) {
        fail(host, "no answer for " + format_duration(silence_max));
      }
    }
    check_silence();
  });
}

void HostCalls::wait(Instant deadline, const std::function<bool()>& is_done) {
  if (is_done() || Clock::now() >= deadline) return;
  is_done_ = is_done;
  if (deadline != Instant::max()) {
    deadline_timer_.start(std::chrono::ceil<Duration>(deadline - Clock::now()),
                          [this] { loop_.stop(); });
  }
  loop_.run();
  deadline_timer_.cancel();
  is_done_ = nullptr;
}

bool HostCalls::awaits_open_session() const {
  return std::ranges::any_of(states_, [](const Session& session) {
    return session.state == Session::State::open && !session.takers.empty();
  });
}

void HostCalls::forget() {
  for (Session& session : states_) {
    if (session.state != Session::State::open) {
      session.unsent.clear();
      session.takers.clear();
    }
    std::ranges::fill(session.takers, nullptr);
  }
}

std::optional<FromAgent> HostCalls::call(HostIndex host, ToAgent question) {
  std::optional<FromAgent> answer;
  bool is_over = false;
  ask(host, std::move(question), [&](std::optional<FromAgent> given) {
    answer = std::move(given);
    is_over = true;
  });
  wait(Instant::max(), [&] { return is_over; });
  return answer;
}

}  // namespace trun
