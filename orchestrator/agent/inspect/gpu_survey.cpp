#include "orchestrator/agent/inspect/gpu_survey.hpp"

#include <utility>

#include "base/text.hpp"
#include "gpu/discovery.hpp"

namespace trun {
namespace {

/// nvidia-smi prints its errors on stdout, among the GPUs that still work.
std::string describe_smi_failure(const Capture::Result& answer) {
  for (const std::string_view line : split(answer.output, '\n')) {
    if (!trim(line).empty() && parse_gpu_list(line).empty()) return printable(trim(line));
  }
  return answer.failure;
}

}  // namespace

GpuSurvey::GpuSurvey(EventLoop& loop, Command tool, Duration limit,
                     std::function<void(Result)> done)
    : loop_(loop), tool_(std::move(tool)), limit_(limit), done_(std::move(done)) {
  list_capture_ = run(gpu_query_command(), [this](Capture::Result answer) {
    list_answer_ = std::move(answer);
    finish_if_done();
  });
  ask_for_health();
  processes_capture_ = run(nvidia_smi::processes_command(), [this](Capture::Result answer) {
    processes_answer_ = std::move(answer.output);
    finish_if_done();
  });
}

std::unique_ptr<Capture> GpuSurvey::run(std::vector<std::string> arguments,
                                        std::function<void(Capture::Result)> take) {
  Command command = tool_;
  command.arguments = std::move(arguments);
  return std::make_unique<Capture>(loop_, std::move(command), limit_, std::move(take));
}

void GpuSurvey::ask_for_health() {
  loop_.retire(std::move(health_capture_));
  health_capture_ = run(health_.command(), [this](const Capture::Result& answer) {
    const bool is_rejected = health_.drop_rejected_field(answer.output + answer.failure);
    if (is_rejected) {
      ask_for_health();
      return;
    }
    health_answer_ = answer.output;
    finish_if_done();
  });
}

void GpuSurvey::finish_if_done() {
  if (!list_answer_ || !health_answer_ || !processes_answer_) return;
  const Capture::Result& list = *list_answer_;
  Result result{.gpus = parse_gpu_list(list.output),
                .processes = nvidia_smi::parse_processes(*processes_answer_)};
  health_.judge(*health_answer_, result.gpus);
  if (!list.failure.empty()) {
    result.failure = list.timed_out ? list.failure : describe_smi_failure(list);
    result.is_driver_at_fault =
        list.timed_out || !result.gpus.empty() || shows_a_loaded_driver(list.output + list.failure);
  }
  std::exchange(done_, nullptr)(std::move(result));
}

}  // namespace trun
