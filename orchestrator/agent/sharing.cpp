#include "orchestrator/agent/sharing.hpp"

#include "base/text.hpp"
#include "orchestrator/agent/ranks/program.hpp"
#include "orchestrator/record/control_port.hpp"

namespace trun {
namespace {

// A ticket outlasts three heartbeats, which are a tenth of --host-timeout apart, or at most 10 s.
constexpr Duration ticket_life_max = 30s;
constexpr Duration ticket_margin = 1s;
constexpr Duration use_query_timeout = 20s;

HostUse use_with(const GpuSurvey::Result& found) {
  HostUse use = list_claims().use;
  use.programs = programs_without_claims(use, found.processes);
  return use;
}

}  // namespace

Sharing::Sharing(EventLoop& loop, const Survey& survey, const Environment& environment,
                 SendToLauncher send)
    : loop_(loop),
      survey_(survey),
      environment_(environment),
      send_(std::move(send)),
      claims_(survey.job_id, survey.host, survey.job_name, survey.job_since) {}

HostUse Sharing::survey_use(const GpuSurvey::Result& found) {
  has_gpus_ = !found.gpus.empty();
  HostUse use = has_gpus_ || survey_.reads_use ? use_with(found) : HostUse{};
  programs_ = use.programs;
  return use;
}

void Sharing::receive(const HoldClaims& order) {
  const bool is_granted = claims_.hold(order);
  if (!order.is_forced) send_(ClaimsHeld{order.round, is_granted});
  if (!is_granted || !survey_.is_submitted) return;
  ControlClient(control::of_voter(survey_.job_id))
      .send(formatted("{}{}{}", control::hold, encode(survey_.host), encode(order)));
}

void Sharing::receive(const Announce& order) {
  claims_.announce(order.waiter);
  note_launcher_alive();
  if (!order.waiter) return watch_.reset();
  if (watch_) return watch_->update(*order.waiter);
  watch_.emplace(loop_, *order.waiter,
                 has_gpus_ ? find_tool("nvidia-smi", environment_) : std::nullopt, programs_,
                 send_);
}

void Sharing::receive(AskUse /*question*/) {
  const auto answer = [this](const GpuSurvey::Result& found) {
    send_(UseReport{found.gpus, found.failure, use_with(found)});
  };
  if (auto tool = find_tool("nvidia-smi", environment_)) {
    gpu_survey_.emplace(loop_, std::move(*tool), use_query_timeout, answer);
  } else {
    answer({});
  }
}

void Sharing::release() {
  if (!claims_.descriptors().empty()) receive(HoldClaims{});
}

void Sharing::note_launcher_alive() {
  claims_.renew(Clock::now() + std::min(survey_.host_timeout * 3 / 10, ticket_life_max) +
                ticket_margin);
}

}  // namespace trun
