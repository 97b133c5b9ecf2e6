// Asks hosts one question at a time, over sessions that are kept, and made again after a break.
#pragma once

#include <deque>

#include "orchestrator/job/spec.hpp"
#include "orchestrator/launcher/host_sessions.hpp"

namespace trun {

class HostCalls {
 public:
  /// It gets the answer, or nothing if the host has failed.
  using Take = std::function<void(std::optional<FromAgent>)>;

  explicit HostCalls(DialOptions options);
  /// The spec's hosts keep their indexes, and get its variables.
  HostCalls(DialOptions options, JobSpec spec);

  /// Returns the same index for the same login.
  [[nodiscard]] HostIndex index_of(const Host& host);
  [[nodiscard]] const Host& host(HostIndex index) const { return spec_.host_list.hosts[index]; }
  /// Says why the host last failed.
  [[nodiscard]] std::string failure_of(HostIndex host) const;

  /// The host is dialled if need be. `take` runs within a later `wait`, unless it is forgotten.
  void ask(HostIndex host, ToAgent question, Take take);
  /// Returns once `is_done` holds, or the time has come.
  void wait(Instant deadline, const std::function<bool()>& is_done);
  /// Tells whether a host that has been reached still owes an answer.
  [[nodiscard]] bool awaits_open_session() const;
  /// No `take` of an earlier question runs after this.
  void forget();
  /// Asks one question and waits for its answer.
  [[nodiscard]] std::optional<FromAgent> call(HostIndex host, ToAgent question);

 private:
  struct Session {
    enum class State : std::uint8_t { closed, dialling, open };
    State state = State::closed;
    std::vector<ToAgent> unsent{};
    std::deque<Take> takers{};
    Instant heard{};
    std::string failure{};
  };

  void open(HostIndex host);
  void receive(HostIndex host, FromAgent message);
  void fail(HostIndex host, const std::string& reason);
  void check_silence();

  JobSpec spec_;
  EventLoop loop_;
  HostSessions sessions_;
  std::deque<Session> states_;
  Timer deadline_timer_{loop_};
  Timer silence_timer_{loop_};
  std::function<bool()> is_done_;
};

}  // namespace trun
