#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "orchestrator/job/spec.hpp"
#include "transport/channel.hpp"
#include "transport/dialer.hpp"

namespace trun {

/// Agents on a spec's hosts for questions that are no job. Each call blocks until it is answered.
class Visit {
 public:
  /// Returns whether the host has now said all that is awaited.
  using Take = std::function<bool(HostIndex, FromAgent&)>;

  /// Connects to every host, and surveys it. `spec` must outlive this.
  Visit(const JobSpec& spec, const DialOptions& options, bool answer_probes);

  [[nodiscard]] const HostFacts& facts() const { return facts_; }
  /// Why a host could not be reached, or was lost.
  [[nodiscard]] const std::map<HostIndex, std::string>& failures() const { return failures_; }

  void ask(const std::map<HostIndex, ToAgent>& questions, Take take);
  void ask_all(const ToAgent& question, Take take);

 private:
  void adopt(HostIndex host, std::unique_ptr<ByteStream> stream, const Survey& survey);
  void receive(HostIndex host, FromAgent message);
  void send(HostIndex host, const ToAgent& message);
  void fail(HostIndex host, const std::string& reason);
  void settle(HostIndex host);

  const JobSpec& spec_;
  EventLoop loop_;
  Dialer dialer_;
  std::vector<std::unique_ptr<Channel>> channels_;
  std::deque<Timer> silences_;
  HostFacts facts_;
  std::map<HostIndex, std::string> failures_;
  std::set<HostIndex> awaited_;
  Take take_;
};

}  // namespace trun
