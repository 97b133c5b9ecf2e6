#include "orchestrator/job/missing_files.hpp"

#include "base/text.hpp"
#include "orchestrator/job/stderr_tail.hpp"

namespace trun {

std::string advice_on_missing_files(const JobSpec& spec, HostIndex host,
                                    std::string_view stderr_tail) {
  if (spec.host_list.hosts[host].is_local) return "";
  const StderrTail error(stderr_tail);
  std::vector<std::string> remedies;
  if (error.mentions("ModuleNotFoundError: ")) {
    if (!spec.python && spec.setup.empty()) {
      remedies.emplace_back("for a package, add --sync-python or --setup");
    }
    if (!spec.project.sync) remedies.emplace_back("for your own module, add --sync");
  } else if (spec.workdir.empty() &&
             (error.mentions("FileNotFoundError") || error.mentions("No such file or directory"))) {
    remedies.emplace_back(spec.project.sync
                              ? "--sync leaves out ignored files; --copy PATH sends one anyway"
                              : "for a file of this machine, add --sync, or --copy PATH for data");
  }
  return remedies.empty() ? "" : "\n" + join(remedies, "; ");
}

}  // namespace trun
