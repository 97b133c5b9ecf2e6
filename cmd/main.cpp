#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cmd/commands.hpp"
#include "orchestrator/agent/agent.hpp"
#include "orchestrator/agent/keeper/keeper.hpp"
#include "orchestrator/agent/pmix/helper.hpp"
#include "orchestrator/agent/pmix/messages.hpp"
#include "orchestrator/agent/voter_start.hpp"
#include "orchestrator/head/messages.hpp"
#include "orchestrator/head/voter.hpp"
#include "orchestrator/output/print.hpp"
#include "transport/connect/bootstrap.hpp"

namespace trun {
namespace {

/// Otherwise the first file opened would take the place of a closed standard stream.
void fill_standard_streams() {
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

std::string overview() {
  std::string text =
      "trun runs distributed training on machines that you can SSH into.\n\nCommands:\n";
  const std::size_t rows = subcommands.size() / 2;
  static_assert(subcommands.size() % 2 == 0);
  for (std::size_t row = 0; row < rows; ++row) {
    const Subcommand& left = subcommands.at(row);
    const Subcommand& right = subcommands.at(row + rows);
    text += formatted("  trun {:<7} {:<23}  trun {:<10} {}\n", left.name, left.summary, right.name,
                      right.summary);
  }
  return text + R"(
Examples:
  trun -n 2 train.py                        Two ranks on this machine
  trun --hosts hosts.toml --sync train.py   A rank for each GPU of the hosts
  trun submit --checkpoints out train.py    The same, with the laptop closed

trun COMMAND --help lists a command's options, and trun --version the version.
)";
}

int dispatch(Arguments arguments) {
  const std::string_view first = arguments.empty() ? std::string_view() : arguments.front();
  if (first == agent_argument) return run_agent(false);
  if (first == capped_agent_argument) return run_agent(true);
  if (first == pmix::helper_argument) return pmix::run_helper();
  if (first == voter_argument) return run_voter();
  if (first == head_argument) return run_head();
  if (first == keeper_argument && arguments.size() == 2) return run_keeper(std::stoi(arguments[1]));
  if (first == "--version") {
    print("trun " TRUN_VERSION "\n");
    return 0;
  }
  const bool wants_help = first == "help";
  if (wants_help) arguments = arguments.subspan(1);
  const std::vector<std::string> help{"--help"};
  for (const Subcommand& subcommand : subcommands) {
    if (!arguments.empty() && arguments.front() == subcommand.name)
      return subcommand.run(wants_help ? help : arguments.subspan(1));
  }
  if (wants_help || (arguments.size() == 1 && (first == "-h" || first == "--help"))) {
    print(overview());
    return 0;
  }
  return run_command(arguments);
}

}  // namespace
}  // namespace trun

int main(int argc, char** argv) {
  try {
    trun::fill_standard_streams();
    // Output and blocks of files pass through in bursts. Giving the memory back after each costs
    // more than the copying.
    ::mallopt(M_TRIM_THRESHOLD, 16 << 20);
    ::mallopt(M_MMAP_THRESHOLD, 4 << 20);
    return trun::dispatch(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const trun::Flags::HelpShown&) {
    return 0;
  } catch (const trun::Error& error) {
    trun::print_note(error.what());
    return error.exit_status();
  } catch (const std::exception& error) {
    trun::print_note(std::string("internal error: ") + error.what());
    return trun::exit_status::host;
  }
}
