#include "orchestrator/agent/keeper/rank_starter.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/folders.hpp"

namespace trun {
namespace {

// A rank finds its PMI socket here, clear of the numbers that shell scripts use.
constexpr int pmi_descriptor = 61;

}  // namespace

std::vector<int> descriptors_of(const KeeperRank& rank) {
  std::vector<int> numbers{rank.in, rank.out, rank.err, rank.pmi};
  std::erase(numbers, -1);
  return numbers;
}

RankStarter::RankStarter(const KeeperTask& task, int socket) : task_(task) {
  for (const KeeperRank& rank : task.ranks) {
    for (const int number : descriptors_of(rank)) descriptors_.emplace(number, number);
  }
  for (const int number : task.claims) descriptors_.emplace(number, number);
  for (const std::string& name : list_folder("/proc/self/fd")) {
    const int number = std::stoi(name);
    if (number == socket || descriptors_.contains(number)) {
      ::fcntl(number, F_SETFD, FD_CLOEXEC);
    } else if (number > STDERR_FILENO) {
      ::close(number);
    }
  }
}

Spawned RankStarter::start(Rank rank, std::uint32_t generation) {
  const KeeperRank& entry = task_.entry_of(rank);
  const KeeperRole& role = task_.role_of(rank);
  Command command{.program = role.program,
                  .arguments = role.arguments,
                  .folder = task_.folder,
                  .standard_streams = {entry.in, entry.out, entry.err},
                  .cpus = entry.cpus};
  Environment environment = entry.variables;
  if (!role.generation_variable.empty()) {
    environment[role.generation_variable] = std::to_string(generation);
  }
  if (entry.pmi >= 0) {
    command.extra_descriptor = {entry.pmi, pmi_descriptor};
    environment["PMI_FD"] = std::to_string(pmi_descriptor);
  }
  environment.insert(role.environment.begin(), role.environment.end());
  if (role.local_rank_place != 0) {
    command.arguments.insert(command.arguments.begin() + role.local_rank_place,
                             "--local_rank=" + environment["LOCAL_RANK"]);
  }
  command.environment = flatten(environment);

  const Spawned child = spawn(command);
  if (!role.respawns) {
    for (const int number : descriptors_of(entry)) descriptors_.erase(number);
  }
  return child;
}

}  // namespace trun
