#include "transport/exec_streams.hpp"

#include <algorithm>
#include <array>

#include "transport/command_stream.hpp"
#include "transport/error.hpp"
#include "transport/process.hpp"
#include "transport/text.hpp"
#include "transport/wait_status.hpp"

namespace trun {
namespace {

std::unique_ptr<CommandStream> open_command(EventLoop& loop, Command command) {
  const std::string name = command.arguments.front();
  const auto program = contains(name, "/") ? name : find_in_path(name, environment_value("PATH"));
  if (!program)
    throw Error(exit_status::host,
                formatted("reaching it needs {}, which is not on PATH", quote(name)));
  command.program = *program;
  return CommandStream::open(
      loop, std::move(command), [name](int wait_status, std::string_view errors) {
        const std::string said = last_line(errors);
        return StreamEnd{formatted("{} {}{}", printable(name), describe_exit(wait_status),
                                   said.empty() ? "" : ": " + said)};
      });
}

}  // namespace

std::unique_ptr<ByteStream> open_srun(EventLoop& loop, const std::string& host,
                                      const std::string& line) {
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
  return open_command(
      loop, {.program = {},
             .arguments = {"srun", "--nodes=1", "--ntasks=1", "--nodelist=" + host, "--unbuffered",
                           "--overlap", "--whole", "--mpi=none", "--cpu-bind=none", "--export=ALL",
                           "--chdir=/", "--job-name=trun", "/bin/sh", "-c", line},
             .environment = flatten(environment),
             // Killing srun kills the step outright; left alone, the agent gives the grace.
             .dies_with_parent = false});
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
      open_command(loop, {.program = {}, .arguments = std::move(words), .dies_with_parent = false});
  // On stdin, the line arrives whole whether or not the command hands its arguments to a shell.
  stream->write_some(line + "\n");
  return stream;
}

}  // namespace trun
