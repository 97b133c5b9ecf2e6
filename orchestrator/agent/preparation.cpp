#include "orchestrator/agent/preparation.hpp"

#include <unistd.h>

#include <algorithm>

#include "gpu/discovery.hpp"
#include "orchestrator/agent/program.hpp"
#include "orchestrator/plan/environment.hpp"
#include "transport/folders.hpp"
#include "transport/own_binary.hpp"
#include "transport/tcp.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

// Without persistence mode, nvidia-smi takes seconds for each GPU; on a sick driver it hangs.
constexpr Duration gpu_query_timeout = 20s;

std::optional<std::string> note_of_missing_python(const Survey& survey) {
  const auto active = survey.variables.find(python_environment_variable);
  const auto is_python = [](const std::string& word) {
    return word.ends_with(".py") || word.starts_with("python");
  };
  // `trun check` has no program.
  const bool matters = survey.command == std::vector<std::string>{"trun"} ||
                       survey.command.front() == "-m" ||
                       std::ranges::any_of(survey.command, is_python);
  if (!matters || survey.is_restart || active == survey.variables.end() ||
      is_folder(active->second))
    return std::nullopt;
  return formatted(
      "your Python environment {} is missing there, so ranks get the host's own Python\n"
      "install it at the same path, or deactivate it here",
      printable(active->second));
}

}  // namespace

Preparation::Preparation(EventLoop& loop, Survey survey, SendToLauncher send)
    : survey_(std::move(survey)),
      send_(std::move(send)),
      environment_(base_environment(survey_)),
      probes_(loop, survey_.token, survey_.host, send_) {
  if (survey_.command.empty()) throw ProtocolError("a job without a command");
  // Without it, the keeper could neither find the ranks' processes nor notice the agent's end.
  if (::access(own_binary_path().c_str(), F_OK) != 0) {
    facts_.problems.push_back(
        {.text = "trun needs /proc there; mount it: mount -t proc proc /proc"});
  }
  if (auto note = note_of_missing_python(survey_)) facts_.notes.push_back(std::move(*note));
  facts_.cores = usable_cores();
  for (const auto step : {&Preparation::find_program, &Preparation::find_addresses}) {
    if (auto problem = attempt([&] { (this->*step)(); })) facts_.problems.push_back(*problem);
  }
  find_gpus(loop);
}

void Preparation::renew(std::uint32_t round) {
  survey_.round = round;
  probes_.close();
  if (auto problem = attempt([&] { find_addresses(); })) facts_.problems.push_back(*problem);
  facts_.needs_copy = facts_.needs_copy && !work_folder_;
  if (gpus_found_) send_facts();
}

void Preparation::send_facts() {
  gpus_found_ = true;
  facts_.round = survey_.round;
  send_(facts_);
  facts_.notes.clear();
}

std::optional<Problem> Preparation::attempt(const Callback& step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    return Problem{error.status(), error.what()};
  }
}

const Command& Preparation::command() const {
  if (!command_) throw ProtocolError("a start on a host that is not ready");
  return *command_;
}

void Preparation::find_program() {
  start_ = choose_starting_point(survey_);
  facts_.needs_copy = start_.needs_copy;
  const bool program_is_to_come =
      start_.needs_copy && (survey_.project.sync || survey_.project.files.front().argument == 0);
  if (!program_is_to_come) command_ = resolve_command(start_.command, start_.folder, environment_);
  if (!start_.note.empty()) facts_.notes.push_back(start_.note);
}

void Preparation::find_addresses() {
  facts_.addresses = interface_addresses();
  facts_.network_stack = network_stack_id();
  if (survey_.answer_probes) probes_.listen(facts_.addresses);
  port_ = claim_port();
  facts_.free_port = port_.port;
  // Workers trust whoever listens at the driver's port.
  if (survey_.is_pool) held_port_ = hold_port(port_.port);
  second_port_ = claim_port();
  facts_.second_port = second_port_.port;
  if (survey_.address.empty()) return;
  const auto numeric = IpAddress::parse(survey_.address);
  auto addresses = numeric ? std::vector{*numeric} : resolve(survey_.address);
  if (!numeric) std::erase_if(addresses, [](const IpAddress& each) { return each.is_loopback(); });
  if (addresses.empty()) {
    throw UsageError(
        formatted("its address {} is unknown there, or means loopback; give it as a number",
                  quote(survey_.address)));
  }
  facts_.listed_address = addresses.front().text();
}

void Preparation::find_gpus(EventLoop& loop) {
  if (const auto mask = environment_.find("CUDA_VISIBLE_DEVICES"); mask != environment_.end()) {
    facts_.gpu_mask = mask->second;
  }
  std::optional<Command> query = tool("nvidia-smi");
  if (!survey_.find_gpus || !query) {
    send_facts();
    return;
  }
  query->arguments = gpu_query_command();
  gpu_query_.emplace(loop, *query, gpu_query_timeout, [this](const Capture::Result& result) {
    facts_.gpus = parse_gpu_list(result.output);
    if (result.timed_out) {
      facts_.problems.push_back({.text = formatted("nvidia-smi gave {}; check the driver, or run "
                                                   "without GPUs: --gpus-per-rank 0",
                                                   result.failure)});
    } else if (!result.failure.empty()) {
      const std::string said = last_line(result.output);
      facts_.notes.push_back(formatted("nvidia-smi failed, so trun sees {}: {}",
                                       count_of(facts_.gpus.size(), "GPU"),
                                       said.empty() ? result.failure : said));
    }
    send_facts();
  });
}

void Preparation::stage(std::vector<ProjectFile> files) {
  while_staging([&] {
    work_folder_ = std::make_unique<WorkFolder>(start_.folder, std::move(files),
                                                survey_.project.sync, survey_.job_id);
    const auto& wanted = work_folder_->wanted();
    if (!wanted.empty()) send_(FilesWanted{{wanted.rbegin(), wanted.rend()}});
  });
}

void Preparation::receive(const FileChunk& chunk) {
  if (work_folder_) while_staging([&] { work_folder_->receive(chunk); });
}

void Preparation::while_staging(const Callback& step) {
  const auto problem = attempt([&] {
    step();
    if (work_folder_->wanted().empty()) {
      command_ = resolve_command(start_.command, start_.folder, environment_);
    }
  });
  if (problem) {
    work_folder_.reset();
    send_(Staged{problem});
  } else if (work_folder_->wanted().empty()) {
    send_(work_folder_->result());
  }
}

}  // namespace trun
