#include "cmd/variable_flags.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/process.hpp"
#include "base/text.hpp"
#include "orchestrator/hosts/host_pattern.hpp"
#include "orchestrator/plan/environment.hpp"

namespace trun {
namespace {

void add_matching_variables(JobSpec& spec, const std::string& pattern) {
  bool has_match = false;
  for (const auto& [name, value] : current_environment()) {
    if (::fnmatch(pattern.c_str(), name.c_str(), 0) != 0 || is_set_for_each_rank(name)) continue;
    spec.variables.emplace(name, value);  // A variable that is named wins over a pattern.
    has_match = true;
  }
  if (!has_match) spec.notes.push_back(formatted("-x {} matches no variable here", quote(pattern)));
}

void note_literal_dollars(const Variables& listed, std::set<std::string>& names) {
  for (const auto& [name, value] : listed) {
    if (contains(value, "$" + name) || contains(value, "${" + name)) names.insert(name);
  }
}

}  // namespace

void add_variable(JobSpec& spec, const std::string& text) {
  std::string name = text.substr(0, text.find('='));
  const bool has_value = name != text;
  if (!has_value && contains(name, "*")) {
    add_matching_variables(spec, name);
    return;
  }
  const char* value = has_value ? &text[name.size() + 1] : std::getenv(name.c_str());
  const bool goes_in_front = has_value && name.ends_with('+');
  if (goes_in_front) name.pop_back();
  check_variable_name(name);
  if (value == nullptr) {
    throw UsageError(
        formatted("{0} is not set here; export it, or write -x {0}=VALUE", printable(name)));
  }
  if (goes_in_front) {
    prepend(spec.prepended, name, value);
  } else {
    spec.variables[name] = value;
  }
}

void add_notes_on_variables(JobSpec& spec, const Variables& launcher) {
  const std::vector<Host>& hosts = spec.host_list.hosts;
  std::set<std::string> literal;
  note_literal_dollars(spec.host_list.variables, literal);
  for (const Host& host : hosts) note_literal_dollars(host.variables, literal);
  for (const std::string& name : literal) {
    spec.notes.push_back(
        formatted("the host file's ${0} stays as it is written; to add to a host's own value, use "
                  "-x {0}+=VALUE",
                  printable(name)));
  }

  std::vector<std::string> left_behind;
  for (const auto& [name, value] : launcher) {
    if (!is_expected_on_hosts(name) || spec.variables.contains(name) ||
        spec.host_list.variables.contains(name)) {
      continue;
    }
    // Slurm gives each host a mask of its own.
    if (name == "CUDA_VISIBLE_DEVICES" && launcher.contains("SLURM_JOB_ID")) continue;
    const auto lacks_it = [&wanted = name](const Host& host) {
      return !host.is_local && !host.variables.contains(wanted);
    };
    if (std::ranges::any_of(hosts, lacks_it)) left_behind.push_back(printable(name));
  }
  if (left_behind.empty()) return;
  spec.notes.push_back(formatted("other hosts do not get {}; to send {}, add -x {}",
                                 list_some(left_behind), left_behind.size() == 1 ? "it" : "them",
                                 join(left_behind, " -x ")));
}

}  // namespace trun
