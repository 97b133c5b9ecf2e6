#include "orchestrator/launcher/visit.hpp"

#include <variant>

#include "orchestrator/launcher/launcher.hpp"

namespace trun {

Visit::Visit(const JobSpec& spec, const DialOptions& options, bool answer_probes)
    : spec_(spec),
      dialer_(loop_, options),
      channels_(spec.host_list.hosts.size()),
      facts_(channels_.size()) {
  raise_open_file_limit();
  for (HostIndex index = 0; index < channels_.size(); ++index) {
    awaited_.insert(index);
    silences_.emplace_back(loop_);
    dialer_.dial(target_of(spec.host_list.hosts[index]),
                 [this, index, answer_probes](std::unique_ptr<ByteStream> stream,
                                              const std::string& failure) {
                   Survey survey = survey_of(spec_, index);
                   survey.answer_probes = answer_probes;
                   stream ? adopt(index, std::move(stream), survey) : fail(index, failure);
                 });
  }
  take_ = [this](HostIndex host, FromAgent& message) {
    if (auto* facts = std::get_if<Facts>(&message)) facts_[host] = std::move(*facts);
    return facts_[host].has_value();
  };
  loop_.run();
}

void Visit::adopt(HostIndex host, std::unique_ptr<ByteStream> stream, const Survey& survey) {
  channels_[host] = std::make_unique<Channel>(
      loop_, std::move(stream), message_bytes_max,
      Channel::Handlers{
          .on_message = [this,
                         host](std::string_view bytes) { receive(host, decode_from_agent(bytes)); },
          .on_end = [this, host](const std::string& reason) { fail(host, reason); }});
  send(host, survey);
}

void Visit::send(HostIndex host, const ToAgent& message) {
  auto [lane, bytes] = encode_to_agent(message);
  channels_[host]->send(lane, std::move(bytes));
  const Duration limit = spec_.timing.host_timeout;
  silences_[host].start(
      limit, [this, host, limit] { fail(host, "no answer for " + format_duration(limit)); });
}

void Visit::receive(HostIndex host, FromAgent message) {
  if (const auto* beat = std::get_if<Heartbeat>(&message)) {
    send(host, *beat);
  } else if (awaited_.contains(host) && take_(host, message)) {
    settle(host);
  }
}

void Visit::fail(HostIndex host, const std::string& reason) {
  if (channels_[host]) channels_[host]->close();
  failures_.emplace(host, reason);
  facts_[host].reset();
  settle(host);
}

void Visit::settle(HostIndex host) {
  if (awaited_.erase(host) > 0 && awaited_.empty()) loop_.stop();
}

void Visit::ask(const std::map<HostIndex, ToAgent>& questions, Take take) {
  take_ = std::move(take);
  for (const auto& [host, question] : questions) {
    if (!facts_[host]) continue;
    awaited_.insert(host);
    send(host, question);
  }
  if (!awaited_.empty()) loop_.run();
}

void Visit::ask_all(const ToAgent& question, Take take) {
  std::map<HostIndex, ToAgent> questions;
  for (HostIndex host = 0; host < facts_.size(); ++host) questions.emplace(host, question);
  ask(questions, std::move(take));
}

}  // namespace trun
