#include "transport/connect/exec_streams.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/wait_status.hpp"
#include "transport/io/command_stream.hpp"

namespace trun {
namespace {

std::unique_ptr<CommandStream> open_command(EventLoop& loop, Command command, Retry retry) {
  const std::string name = command.arguments.front();
  const auto program = contains(name, "/") ? name : find_in_path(name, environment_value("PATH"));
  if (!program)
    throw Error(ErrorCode::system,
                formatted("reaching it needs {}, which is not on PATH", quote(name)),
                name == "srun" ? "--standalone runs on this machine alone" : "");
  command.program = *program;
  return CommandStream::open(
      loop, std::move(command), [name, retry](int wait_status, std::string_view errors) {
        const std::string said = last_line(errors);
        return StreamEnd{.reason = formatted("{} {}{}", printable(name), describe_exit(wait_status),
                                             said.empty() ? "" : ": " + said),
                         .retry = retry};
      });
}

}  // namespace

std::unique_ptr<ByteStream> open_srun(EventLoop& loop, const std::string& host,
                                      const std::string& gres, const std::string& line) {
  // These describe the user's tasks, or this machine; the step is one task with the whole node.
  constexpr std::array misleading{
      "SLURM_NTASKS",        "SLURM_NPROCS",        "SLURM_TASKS_PER",    "SLURM_CPUS_PER_TASK",
      "SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_DISTRIBUTION",
      "SLURM_LABELIO",       "CUDA_VISIBLE_DEVICES"};
  Environment environment = current_environment();
  std::erase_if(environment, [&](const auto& variable) {
    return std::ranges::any_of(
        misleading, [&](const char* start) { return variable.first.starts_with(start); });
  });
  environment[slurm_step_variable] = "1";
  std::vector<std::string> arguments{
      "srun",      "--nodes=1",      "--ntasks=1", "--nodelist=" + host, "--unbuffered",
      "--overlap", "--whole",        "--mpi=none", "--cpu-bind=none",    "--export=ALL",
      "--chdir=/", "--job-name=trun"};
  if (!gres.empty()) {
    // Where --gpus is uneven over the nodes, Slurm refuses a --gres above the smallest share.
    const bool has_total = environment.contains("SLURM_GPUS") && gres.starts_with("gpu:");
    std::erase_if(environment,
                  [](const auto& variable) { return variable.first.starts_with("SLURM_GPUS"); });
    arguments.push_back(has_total ? "--gpus=" + gres.substr(4) : "--gres=" + gres);
  }
  arguments.insert(arguments.end(), {"/bin/sh", "-c", line});
  // Killing srun kills the step outright; left alone, the agent gives the grace.
  return open_command(loop,
                      {.program = {},
                       .arguments = std::move(arguments),
                       .environment = flatten(environment),
                       .dies_with_parent = false},
                      Retry::never);
}

std::unique_ptr<ByteStream> open_exec(EventLoop& loop, std::vector<std::string> words,
                                      const std::string& host, const std::string& line) {
  constexpr std::string_view field = "{host}";
  for (std::string& word : words) {
    for (std::size_t at = 0; (at = word.find(field, at)) != std::string::npos; at += host.size())
      word.replace(at, field.size(), host);
  }
  words.emplace_back("/bin/sh");
  // The command may become the agent itself, which must outlive the launcher to stop the ranks.
  auto stream =
      open_command(loop, {.program = {}, .arguments = std::move(words), .dies_with_parent = false},
                   Retry::briefly);
  // On stdin, the line arrives whole whether or not the command hands its arguments to a shell.
  stream->write_some(line + "\n");
  return stream;
}

}  // namespace trun
