// A role is a set of ranks that are started and supervised alike. An ordinary job has one role. A
// pool has two, a driver and its workers. trun.toml may list any number.
#pragma once

#include "transport/protocol/agent/common.hpp"

namespace trun {

/// What the exit of one of a role's ranks means.
enum class OnExit : std::uint8_t {
  fail_attempt,  ///< A failure ends the attempt. After a success, the other ranks go on.
  end_job,       ///< The attempt is over, and has this rank's result.
  respawn,       ///< The rank is started again, and the attempt can do without its host.
  service,       ///< Any exit fails the attempt, which ends without waiting for this rank.
};

struct Role {
  std::string name = "rank";  ///< Messages use this noun: "rank 3", "worker 0", "the driver".
  OnExit on_exit = OnExit::fail_attempt;
  /// A single role has one rank, on the first host, which takes no slot and no GPU. A world has one
  /// other role, whose ranks fill the hosts' slots.
  bool is_single = false;
  /// The ranks of a gang find each other, through RANK, MASTER_ADDR, PMI and PyTorch's store.
  /// Other ranks get none of that, so that no framework waits for peers.
  bool is_gang = true;
  /// Only such a rank may send PoolOrder and PoolCounts, and it gets the PoolNews.
  bool controls_respawns = false;
  /// If this is false, the ranks' stdout is a pipe even when the job asks for terminals.
  bool takes_terminal = true;
  /// If there are any, trun runs itself with these words, followed by the job's command.
  std::vector<std::string> wrapper{};
  Variables variables{};

  /// Each of the rest names a variable, or is empty. The first two tell a rank its index in the
  /// role, and how often it has been started again.
  std::string index_variable{};
  std::string generation_variable{};
  /// These two tell every rank of the job how many ranks the role has, and the address and port
  /// at which its first rank may listen.
  std::string count_variable{};
  std::string endpoint_variable{};
  TRUN_FIELDS(name, on_exit, is_single, is_gang, controls_respawns, takes_terminal, wrapper,
              variables, index_variable, generation_variable, count_variable, endpoint_variable)

  [[nodiscard]] bool has_own_name() const { return name != "rank"; }
};

/// In a job's command, this word parts the roles' commands. No argument can hold a NUL.
inline constexpr std::string_view role_separator{"\0", 1};

/// Returns one command for each role that has its own, or else the job's one.
[[nodiscard]] inline std::vector<std::vector<std::string>> split_commands(
    const std::vector<std::string>& words) {
  std::vector<std::vector<std::string>> commands(1);
  for (const std::string& word : words) {
    if (word == role_separator) {
      commands.emplace_back();
    } else {
      commands.back().push_back(word);
    }
  }
  return commands;
}

}  // namespace trun
