// Asks hosts questions outside a job, for `trun check`, `clean` and `pull`.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>

#include "orchestrator/files/content_receiver.hpp"
#include "orchestrator/job/spec.hpp"
#include "orchestrator/launcher/host_sessions.hpp"
#include "orchestrator/launcher/launcher.hpp"

namespace trun {

/// Keeps an agent on each of a spec's hosts. Each call blocks until it is answered.
class HostQuery {
 public:
  /// Returns whether the host has now said all that is awaited.
  using Take = std::function<bool(HostIndex, FromAgent&)>;

  /// Connects to every host, and surveys it. `spec` must outlive this.
  HostQuery(const JobSpec& spec, const LaunchOptions& options, bool answer_probes);

  [[nodiscard]] const HostFacts& facts() const { return facts_; }
  /// Tells why each missing host could not be reached, or was lost.
  [[nodiscard]] const std::map<HostIndex, Error>& failures() const { return failures_; }

  void ask(const std::map<HostIndex, ToAgent>& questions, Take take);
  void ask_all(const ToAgent& question, Take take);

  /// Returns a host's link for content, which the work of `run_beside` may use.
  [[nodiscard]] ContentLink link_to(HostIndex host, std::uint32_t window);
  /// Keeps the sessions alive while another thread does `work`, and passes on what that throws.
  void run_beside(const std::function<void()>& work);

 private:
  void receive(HostIndex host, FromAgent message);
  void send(HostIndex host, const ToAgent& message);
  void fail(HostIndex host, const Error& reason);
  void settle(HostIndex host);

  const JobSpec& spec_;
  EventLoop loop_;
  HostSessions sessions_;
  std::deque<Timer> silences_;
  HostFacts facts_;
  std::map<HostIndex, Error> failures_;
  std::set<HostIndex> awaited_;
  Take take_;
  std::map<HostIndex, std::shared_ptr<Mailbox<ContentBlock>>> blocks_;
};

}  // namespace trun
