// Each takes the arguments after its name, and returns the exit status or throws Error.
#pragma once

#include <array>
#include <string_view>

#include "cmd/flags.hpp"

namespace trun {

int run_command(Arguments arguments);
int submit_command(Arguments arguments);
int wait_command(Arguments arguments);
int add_command(Arguments arguments);
int status_command(Arguments arguments);
int stacks_command(Arguments arguments);
int logs_command(Arguments arguments);
int report_command(Arguments arguments);
int stop_command(Arguments arguments);
int pull_command(Arguments arguments);
int clean_command(Arguments arguments);
int check_command(Arguments arguments);
int hosts_command(Arguments arguments);
int exec_command(Arguments arguments);
int bench_command(Arguments arguments);
int pool_command(Arguments arguments);
int init_command(Arguments arguments);
int barrier_command(Arguments arguments);
int checkpoint_command(Arguments arguments);
int broadcast_command(Arguments arguments);

struct Subcommand {
  std::string_view name;
  int (*run)(Arguments);
  std::string_view summary;
};

/// The overview lists them in this order, in two columns.
inline constexpr auto subcommands = std::to_array<Subcommand>({
    {"run", run_command, "Run a job, and watch it"},
    {"submit", submit_command, "Run a job without you"},
    {"status", status_command, "Show jobs and ranks"},
    {"logs", logs_command, "Show a job's output"},
    {"stacks", stacks_command, "Show where ranks are"},
    {"report", report_command, "Write a page on a job"},
    {"wait", wait_command, "Wait for jobs to end"},
    {"stop", stop_command, "End a job"},
    {"pull", pull_command, "Fetch a job's results"},
    {"pool", pool_command, "Run many small tasks"},
    {"init", init_command, "Start a project"},
    {"check", check_command, "Test hosts and links"},
    {"hosts", hosts_command, "Show GPUs and the queue"},
    {"exec", exec_command, "Run a command everywhere"},
    {"bench", bench_command, "Time a collective"},
    {"add", add_command, "Give a job a spare host"},
    {"clean", clean_command, "Free disk space"},
    {"barrier", barrier_command, "In a rank: wait for all"},
    {"broadcast", broadcast_command, "In a rank: share stdin"},
    {"checkpoint", checkpoint_command, "In a rank: end a save"},
});

}  // namespace trun
