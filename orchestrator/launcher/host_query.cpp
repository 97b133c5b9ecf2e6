#include "orchestrator/launcher/host_query.hpp"

#include <array>
#include <future>
#include <variant>

#include "base/quiet_thread.hpp"

namespace trun {

HostQuery::HostQuery(const JobSpec& spec, const LaunchOptions& options, bool answer_probes)
    : spec_(spec),
      sessions_(loop_, spec.host_list.hosts, options.dial,
                {.on_connected =
                     [this, answer_probes](HostIndex host) {
                       Survey survey = survey_of(spec_, host);
                       survey.answer_probes = answer_probes;
                       send(host, survey);
                     },
                 .on_message = [this](HostIndex host,
                                      FromAgent message) { receive(host, std::move(message)); },
                 .on_end = [this](HostIndex host, const Error& reason) { fail(host, reason); }}),
      facts_(spec.host_list.hosts.size()) {
  raise_open_file_limit();
  for (HostIndex host{}; host < facts_.size(); ++host) {
    awaited_.insert(host);
    silences_.emplace_back(loop_);
    sessions_.connect(host);
  }
  take_ = [this](HostIndex host, FromAgent& message) {
    if (auto* facts = std::get_if<Facts>(&message)) facts_[host] = std::move(*facts);
    return facts_[host].has_value();
  };
  loop_.run();
}

void HostQuery::send(HostIndex host, const ToAgent& message) {
  sessions_.send(std::array{host}, message);
  const Duration limit = spec_.timing.host_timeout;
  silences_[host].start(limit, [this, host, limit] {
    fail(host, Error(ErrorCode::system, "no answer for " + format_duration(limit)));
  });
}

void HostQuery::receive(HostIndex host, FromAgent message) {
  if (const auto* beat = std::get_if<Heartbeat>(&message)) {
    send(host, *beat);
  } else if (auto* block = std::get_if<ContentBlock>(&message)) {
    if (!blocks_.contains(host)) throw ProtocolError("files that were not asked for");
    blocks_.at(host)->put(std::move(*block));
  } else if (awaited_.contains(host) && take_(host, message)) {
    settle(host);
  }
}

void HostQuery::fail(HostIndex host, const Error& reason) {
  sessions_.disconnect(host);
  failures_.emplace(host, reason);
  facts_[host].reset();
  if (blocks_.contains(host)) blocks_.at(host)->close();
  settle(host);
}

void HostQuery::settle(HostIndex host) {
  const bool was_awaited = awaited_.erase(host) > 0;
  if (was_awaited && awaited_.empty()) loop_.stop();
}

void HostQuery::ask(const std::map<HostIndex, ToAgent>& questions, Take take) {
  take_ = std::move(take);
  for (const auto& [host, question] : questions) {
    if (!facts_[host]) continue;
    awaited_.insert(host);
    send(host, question);
  }
  if (!awaited_.empty()) loop_.run();
}

void HostQuery::ask_all(const ToAgent& question, Take take) {
  std::map<HostIndex, ToAgent> questions;
  for (HostIndex host{}; host < facts_.size(); ++host) questions.emplace(host, question);
  ask(questions, std::move(take));
}

ContentLink HostQuery::link_to(HostIndex host, std::uint32_t window) {
  const auto blocks = blocks_[host] = std::make_shared<Mailbox<ContentBlock>>();
  if (!facts_[host]) blocks->close();
  const auto post_message = [this, host, post = loop_.poster()](ToAgent message) {
    post([this, host, message = std::move(message)] { sessions_.send(std::array{host}, message); });
  };
  return {post_message, post_message, blocks, window};
}

void HostQuery::run_beside(const std::function<void()>& work) {
  std::packaged_task task(work);
  std::future<void> result = task.get_future();
  std::thread thread = start_quiet_thread([this, &task, post = loop_.poster()] {
    task();
    post([this] { loop_.stop(); });
  });
  loop_.run();
  thread.join();
  result.get();
}

}  // namespace trun
