#include "cmd/torchrun_flags.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "cmd/other_launchers.hpp"
#include "cmd/values.hpp"
#include "orchestrator/output/print.hpp"

namespace trun {
namespace {

/// A flag of torchrun's that trun has no use for.
struct Unneeded {
  enum class Kind : std::uint8_t {
    harmless,
    names_a_machine,  ///< Harmless only while it names this one.
    refused,
  };
  const char* names;
  bool takes_value;
  Kind kind;
  const char* reason;
  const char* replacement = "";
};

constexpr const char* starts_all = "trun is run once, and starts the ranks on every host itself";
constexpr const char* saves_logs =
    "trun always shows and saves every rank's output; see --show-ranks, --log-dir and trun logs";
constexpr const char* host_list = "--hosts HOST1,HOST2";

using enum Unneeded::Kind;
constexpr std::array<Unneeded, 21> unneeded{{
    {"--node-rank", true, names_a_machine, starts_all, host_list},
    {"--master-addr", true, names_a_machine, starts_all, host_list},
    {"--rdzv-endpoint", true, names_a_machine, starts_all, host_list},
    {"--local-addr", true, refused, "trun finds each host's address by probing", "--network CIDR"},
    {"--rdzv-backend", true, harmless, "trun has its own rendezvous"},
    {"--rdzv-conf", true, harmless, "trun has its own rendezvous"},
    {"--monitor-interval", true, harmless, "trun sees a failure at once"},
    {"--start-method", true, harmless, "every rank is a new process"},
    {"--run-path", false, harmless, "every rank is a new process"},
    {"--use-env", false, harmless, "ranks always get LOCAL_RANK in their environment"},
    {"--event-log-handler", true, harmless, "trun status --json tells how a job went"},
    {"--print-completion", true, refused, "it is for torchrun's own completions"},
    {"--signals-to-handle", true, harmless,
     "trun passes on SIGUSR1 and SIGUSR2, and stops on the others"},
    {"-r,--redirects", true, refused, saves_logs},
    {"-t,--tee", true, refused, saves_logs},
    {"--logs-specs", true, refused, saves_logs},
    {"--duplicate-stdout-filters", true, refused, saves_logs},
    {"--duplicate-stderr-filters", true, refused, saves_logs},
    {"--log-line-prefix-template", true, refused, "trun has --prefix",
     "--prefix '[{rank} {host}] '"},
    {"--numa-binding", true, refused, "trun has --bind", "--bind numa"},
    {"--virtual-local-rank", false, refused,
     "ranks see all of the job's GPUs, and LOCAL_RANK or TRUN_GPUS names their own"},
}};

const Unneeded* find_unneeded(std::string_view name) {
  const auto* const found = std::ranges::find(
      unneeded, name, [](const Unneeded& each) { return split(each.names, ',').back(); });
  return found == unneeded.end() ? nullptr : found;
}

bool means_this_machine(const std::string& name, const std::string& value) {
  if (name == "--node-rank") return value == "0";
  const std::string_view host =
      value.starts_with('[') ? split(value, ']').front().substr(1) : split(value, ':').front();
  return host.empty() || host == "localhost" || host == machine_name() ||
         IpAddress::parse(host).value_or(IpAddress{}).is_loopback();
}

}  // namespace

TorchrunFlags::TorchrunFlags(Flags& flags, JobFlags& job_flags)
    : flags_(flags), job_flags_(job_flags) {
  flags.section("As in torchrun");
  flags.flag("-m,--module", "PROGRAM is a Python module", is_module_);
  flags.flag("--no-python", "The default, unless PROGRAM ends in .py", unread_);
  flags.flag("--standalone", "Only this machine, even inside a Slurm allocation",
             job_flags.standalone());
  flags.option("--nnodes", "N|MIN:MAX", "Use the first N hosts; go on down to MIN",
               [this](const auto& value) {
                 const std::size_t colon = value.find(':');
                 nodes_least_ = parse_count(value.substr(0, colon), 1, hosts_max);
                 nodes_most_ = parse_count(value.substr(colon + 1), nodes_least_, hosts_max);
               });
  flags.option("--master-port", "PORT", "MASTER_PORT (a free one)", [this](const auto& value) {
    if (parse_count(value, 0, UINT16_MAX) != 0) variables_["MASTER_PORT"] = value;
  });
  flags.option("--log-dir", "DIR", "Also save the logs there",
               [this](const auto& value) { log_dir_ = value; });
  flags.option("--local-ranks-filter", "LIST", "Show only these local ranks",
               [this](const auto& value) {
                 if (!value.empty())
                   local_ranks_ = parse_number_list(value, "local ranks", ranks_per_host_max);
               });
  add_unneeded(flags);
}

void TorchrunFlags::add_unneeded(Flags& flags) {
  flags.section("");
  flags.option("--role", "", "", [this](const auto& value) { variables_["ROLE_NAME"] = value; });
  flags.option("--rdzv-id", "", "",
               [this](const auto& value) { variables_["TORCHELASTIC_RUN_ID"] = value; });
  flags.option("--shutdown-timeout", "", "",
               [this](const auto& value) { grace_ = parse_duration(value); });
  for (const Unneeded& each : unneeded) {
    each.takes_value ? flags.option(each.names, "VALUE", "", [](const auto&) {})
                     : flags.flag(each.names, "", unread_);
  }
}

std::vector<std::string> TorchrunFlags::command(std::vector<std::string> words) const {
  if (is_module_ && !words.empty()) words.insert(words.begin(), "-m");
  return words;
}

std::string TorchrunFlags::instead(const std::vector<std::string>& words,
                                   const std::string& added) const {
  std::string line = added.empty() ? "trun" : "trun " + added;
  for (const auto& [name, value] : flags_.given()) {
    if (find_unneeded(name) != nullptr || name == "--nnodes" || name == "--rdzv-id") continue;
    line += " " + name;
    if (value) line += " " + for_a_shell(*value);
  }
  for (const std::string& word : words) line += " " + for_a_shell(word);
  return line;
}

void TorchrunFlags::choose_nodes(const std::vector<std::string>& words, JobSpec& spec) const {
  std::vector<Host>& hosts = spec.host_list.hosts;
  if (hosts.size() < nodes_least_) {
    throw UsageError(formatted("--nnodes asks for {} hosts, and the job has {}; {}:\n  {}",
                               nodes_least_, hosts.size(), starts_all,
                               instead(words, job_flags_.names_hosts() ? "" : host_list)));
  }
  if (!nodes_most_) return;
  hosts.resize(std::min<std::size_t>(hosts.size(), *nodes_most_));
  if (nodes_least_ < hosts.size() && !spec.restarts.min_hosts)
    spec.restarts.min_hosts = nodes_least_;
}

void TorchrunFlags::apply(const std::vector<std::string>& words, JobSpec& spec,
                          LaunchOptions& options) const {
  const bool has_hosts = job_flags_.names_hosts() || job_flags_.in_allocation();
  std::vector<std::string> idle;
  for (const auto& [name, value] : flags_.given()) {
    if (name == "--standalone" && job_flags_.names_hosts())
      throw UsageError("--standalone means this machine alone, so it cannot go with --hosts");
    const Unneeded* flag = find_unneeded(name);
    if (flag == nullptr) continue;
    if (flag->kind == refused ||
        (flag->kind == names_a_machine &&
         (nodes_least_ > 1 || !means_this_machine(name, value.value_or(""))))) {
      throw UsageError(formatted(
          "{} has no meaning here: {}\nrun this instead:\n  {}", name, flag->reason,
          instead(words, flag->kind == names_a_machine && has_hosts ? "" : flag->replacement)));
    }
    idle.push_back(formatted("{} has no effect: {}", name, flag->reason));
  }
  choose_nodes(words, spec);
  if (!log_dir_.empty() &&
      (!make_folders(log_dir_, 0777) || ::access((log_dir_ + "/.").c_str(), W_OK) != 0)) {
    throw UsageError(
        formatted("--log-dir: cannot write to {}: {}", quote(log_dir_), errno_text(errno)));
  }
  if (!idle.empty())
    print_note(formatted("{}\nthis does the same: {}", join(idle, "\n"), instead(words, "")));
  for (const auto& [name, value] : variables_) spec.variables[name] = value;
  if (grace_) spec.timing.interrupt_grace = spec.timing.failure_grace = *grace_;
  options.console.log_dir = log_dir_;
  options.console.shown_local_ranks = local_ranks_;
}

}  // namespace trun
