#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "cmd/commands.hpp"
#include "cmd/print.hpp"
#include "orchestrator/agent/agent.hpp"
#include "transport/bootstrap.hpp"
#include "transport/error.hpp"

namespace trun {
namespace {

/// Otherwise the first file opened would take the place of a closed standard stream.
void fill_standard_streams() {
  for (int descriptor = 0; descriptor < 3; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

int dispatch(Arguments arguments) {
  const std::string_view first = arguments.empty() ? std::string_view() : arguments.front();
  if (first == agent_argument) return run_agent();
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
  return run_command(wants_help ? help : arguments);
}

}  // namespace
}  // namespace trun

int main(int argc, char** argv) {
  try {
    trun::fill_standard_streams();
    // Output passes through in bursts; giving the heap back after each costs more than the copying.
    ::mallopt(M_TRIM_THRESHOLD, 16 << 20);
    ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
    return trun::dispatch(std::vector<std::string>(argv + 1, argv + argc));
  } catch (const trun::Flags::HelpShown&) {
    return 0;
  } catch (const trun::Error& error) {
    trun::print_note(error.what());
    return error.status();
  } catch (const std::exception& error) {
    trun::print_note(std::string("internal error: ") + error.what());
    return trun::exit_status::host;
  }
}
