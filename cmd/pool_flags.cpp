#include "cmd/pool_flags.hpp"

#include "base/text.hpp"
#include "cmd/values.hpp"
#include "transport/protocol/task_placeholders.hpp"

namespace trun {
namespace {

constexpr std::uint32_t retries_max = 1000;

std::string parse_file_name(const std::string& text) {
  if (text.empty()) throw UsageError("the file's name is empty");
  return text;
}

std::uint64_t parse_memory_limit(const std::string& text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes < std::uint64_t{1} << 20) {
    throw UsageError(formatted("{} is only {}; give a unit, as in 500M or 8G", quote(text),
                               format_bytes(bytes)));
  }
  return bytes;
}

void check_task_options(const JobSpec& spec, const ConsoleOptions& console) {
  if (spec.restarts.most > 0) {
    throw UsageError(
        "--max-restarts cannot read --tasks again; use --results, and rerun the command");
  }
  if (has_placeholder(spec.command.front())) {
    throw UsageError("PROGRAM cannot come from the line; for a file of commands, use: sh -c {}");
  }
  if (console.prefix || console.shown_ranks || console.stdin_rank_chosen || console.fold) {
    throw UsageError(
        "with --tasks, the output is a JSON line for each task; leave out --prefix, --show-ranks, "
        "--fold and --stdin");
  }
}

}  // namespace

PoolFlags::PoolFlags(Flags& flags) {
  flags.section("Tasks");
  flags.option("--tasks", "FILE", "Run PROGRAM for each line; - is stdin",
               [this](const auto& value) { tasks = parse_file_name(value); });
  flags.option("--results", "FILE", "Add results there, and skip what has succeeded",
               [this](const auto& value) { results = parse_file_name(value); });
  flags.option(
      "--retries", "N", "More attempts after a death or a timeout (2)",
      [this](const auto& value) { settings.retries = parse_count(value, 0, retries_max); });
  flags.option("--task-timeout", "T", "Limit on each attempt (none)",
               [this](const auto& value) { settings.task_timeout = parse_duration(value); });
  flags.section("Replacing a worker between tasks");
  flags.option("--recycle-after", "N", "After this many tasks", [this](const auto& value) {
    settings.recycle_after = parse_count(value, 1, UINT32_MAX);
  });
  flags.option("--max-rss", "SIZE", "Once it holds more memory, such as 8G",
               [this](const auto& value) { settings.rss_bytes_max = parse_memory_limit(value); });
  flags.option("--max-gpu-memory", "SIZE", "Once it holds more GPU memory",
               [this](const auto& value) { settings.gpu_bytes_max = parse_memory_limit(value); });
}

void PoolFlags::apply(JobSpec& spec, const LaunchOptions& options) {
  if (results && !tasks) throw UsageError("--results goes with --tasks");
  if (tasks) check_task_options(spec, options.console);
  settings.quiet = options.quiet;
  for (const auto& [name, value] : settings.variables()) spec.variables[name] = value;
  if (results == "-") results.reset();
}

}  // namespace trun
