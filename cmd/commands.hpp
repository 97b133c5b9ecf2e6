// Each takes the arguments after its name, and returns the exit status or throws Error.
#pragma once

#include <array>
#include <string_view>

#include "cmd/flags.hpp"

namespace trun {

int run_command(Arguments arguments);
int status_command(Arguments arguments);
int stacks_command(Arguments arguments);
int logs_command(Arguments arguments);
int stop_command(Arguments arguments);
int clean_command(Arguments arguments);
int check_command(Arguments arguments);
int bench_command(Arguments arguments);
int pool_command(Arguments arguments);
int init_command(Arguments arguments);
int barrier_command(Arguments arguments);
int broadcast_command(Arguments arguments);

struct Subcommand {
  std::string_view name;
  int (*run)(Arguments);
  std::string_view arguments;
  std::string_view summary;
};

/// In the order of the help.
inline constexpr auto subcommands = std::to_array<Subcommand>({
    {"run", run_command, "PROGRAM", "Run a job; the word may be left out"},
    {"check", check_command, "--hosts H", "Test hosts and links before a job"},
    {"status", status_command, "[JOB]", "Recent jobs, or one job's ranks"},
    {"logs", logs_command, "[JOB]", "A job's saved output"},
    {"stacks", stacks_command, "[JOB]", "Where each rank of a running job is"},
    {"stop", stop_command, "JOB", "End a running job"},
    {"clean", clean_command, "", "Remove old records and uploaded binaries"},
    {"bench", bench_command, "allreduce", "Measure a collective, here or across hosts"},
    {"pool", pool_command, "PROGRAM", "Many small tasks on warm workers"},
    {"init", init_command, "[TEMPLATE]", "Write a hosts.toml, and a small project"},
    {"barrier", barrier_command, "[NAME]", "In a rank: wait for all the others"},
    {"broadcast", broadcast_command, "", "In a rank: the root's stdin to every stdout"},
});

}  // namespace trun
