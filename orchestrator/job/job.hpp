#pragma once

#include "orchestrator/job/collectives.hpp"
#include "orchestrator/job/startup.hpp"

namespace trun {

/// Every decision about a job, without I/O: events and the time go in, actions come out.
class Job {
 public:
  /// `spec` must outlive this. Throws UsageError for a request that cannot be met.
  explicit Job(const JobSpec& spec);

  /// Throws ProtocolError for a message that no sound agent sends; its host is then to be reported
  /// as disconnected.
  [[nodiscard]] Actions step(Event event, Instant now);

  /// No host is left to hear from. The failure, if any, is the caller's to print.
  [[nodiscard]] bool finished() const { return has_ended(status_.state); }
  [[nodiscard]] const JobStatus& status() const { return status_; }
  /// Grows whenever the status changes.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }
  [[nodiscard]] const Plan& plan() const { return startup_.plan(); }

 private:
  enum class Link : std::uint8_t { none, connecting, open, finished };
  struct HostState {
    Link link = Link::none;
    Instant last_heard{};
    const Node* node = nullptr;  ///< Set when its ranks are started.
    bool given_up = false;       ///< Its loss has been reported.
  };

  void handle(event::Begin begin);
  void handle(event::Tick tick);
  void handle(event::Connected connected);
  void handle(const event::Disconnected& disconnected);
  void handle(event::Received received);
  void handle(event::Signalled signalled);
  void handle(const event::LauncherFailed& failed);

  void on_started(HostIndex host, const Started& started);
  void on_rank_exited(HostIndex host, const RankExited& exited);
  void on_finished(HostIndex host, const Finished& finished);
  void check_rank(HostIndex host, Rank rank) const;

  void advance_startup();
  void check_hosts();
  void check_stop();
  void publish_waiting();
  void lose_host(HostIndex host, const std::string& reason);
  void close_link(HostIndex host);
  void stop(std::optional<Failure> failure, Duration grace);
  void send_stop(Duration grace);
  void finish();
  void say(Tone tone, std::string text);
  [[nodiscard]] std::vector<Rank> ranks_running() const;

  const JobSpec& spec_;
  Startup startup_;
  std::unique_ptr<Collectives> collectives_;  ///< Once the ranks are started.
  JobStatus status_;
  std::uint64_t revision_ = 0;
  std::vector<HostState> hosts_;
  std::size_t links_ = 0;
  std::size_t hosts_starting_ = 0;
  std::size_t ranks_left_ = 0;

  Instant now_;
  Instant began_;
  Instant last_tick_;
  Instant stop_began_;
  Instant kill_at_ = Instant::max();
  bool stop_is_urgent_ = false;
  bool slow_start_noted_ = false;
  bool slow_stop_noted_ = false;
  Actions actions_;
};

}  // namespace trun
