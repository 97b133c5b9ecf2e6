// The part of a start that gets the job's files to the hosts.
#include <algorithm>

#include "base/text.hpp"
#include "orchestrator/job/setup_output.hpp"
#include "orchestrator/job/startup.hpp"

namespace trun {
namespace {

// Blocks of content in flight from the launcher, which are shared out among the hosts.
constexpr std::size_t blocks_in_all = 32;

std::string describe_copy(const Project& project, const Staged& staged) {
  const std::string folder = printable(staged.folder, 1000);
  if (project.sync || project.has_data) {
    const std::string changes =
        staged.copied + staged.removed == 0
            ? "unchanged"
            : formatted("{} copied, {} removed", count_of(staged.copied, "file"), staged.removed);
    return formatted("synced to {} ({})", folder, changes);
  }
  std::vector<std::string> paths;
  paths.reserve(project.files.size());
  for (const ProjectFile& file : project.files) paths.push_back(printable(file.path));
  if (paths.empty()) return "ranks start in " + folder;
  return formatted("{} {} {} {}", staged.copied > 0 ? "copied" : "using the copy of",
                   join(paths, " and "), staged.copied > 0 ? "to" : "in", folder);
}

}  // namespace

void Startup::check_torch() {
  if (spec_.cpu_only_torch == CpuOnlyTorch::no || history_.attempt > 0) return;
  const bool is_refused = spec_.cpu_only_torch == CpuOnlyTorch::sent_unasked;
  const std::string text =
      formatted("the PyTorch in {} is built for CPUs only, so it cannot use the job's GPUs",
                printable(spec_.python.value().folder));
  const std::string remedy = "let each host install its own, as with --setup 'uv sync'";
  for (const Node& node : plan_.nodes) {
    if (node.gpus.empty() || !facts_[node.host].value().takes_python) continue;
    if (is_refused) {
      problems_.emplace(node.host, UsageError(text, remedy + "; --sync-python sends it anyway"));
    } else {
      notes_.emplace(node.host, formatted("warning: {}; {}", text, remedy));
    }
  }
}

void Startup::prepare(Actions& actions) {
  addresses_.emplace(plan_, facts_, spec_.network, spec_.launch == Launch::handing_over);
  for (auto& [host, probe] : addresses_->probes()) {
    actions.emplace_back(action::Send{{host}, std::move(probe)});
  }
  for (const Node& node : plan_.nodes) {
    if (facts_[node.host].value().needs_staging) {
      awaited_.insert(node.host);
    } else {
      sources_.add_complete(node.host);
    }
  }
  if (awaited_.empty()) return;
  Stage stage = spec_.stage;
  stage.window =
      static_cast<std::uint32_t>(std::max<std::size_t>(blocks_in_all / awaited_.size(), 2));
  actions.emplace_back(action::Send{{awaited_.begin(), awaited_.end()}, std::move(stage)});
}

void Startup::receive(HostIndex host, const NeedsSource& need) {
  if (stage_ != Step::preparing || !awaited_.contains(host)) {
    throw ProtocolError("a request for files that were not offered");
  }
  sources_.ask(host, need.shipment);
}

void Startup::answer_for_sources(Instant now, Actions& actions) {
  if (!sources_.is_asked()) return;
  const bool is_settled = addresses_.value().settled(now);
  if (!is_settled && !plan_broken_) return;
  std::map<HostIndex, UseSource> ports;
  const std::vector<InterfaceAddress> chosen =
      is_settled ? addresses_->addresses() : std::vector<InterfaceAddress>();
  for (std::size_t at = 0; at < chosen.size(); ++at) {
    const HostIndex host = plan_.nodes[at].host;
    if (!facts_[host] || problems_.contains(host)) continue;
    for (const InterfaceAddress& each : facts_[host]->addresses) {
      if (each.address == chosen[at].address && each.file_port != 0) {
        ports[host] = {each.address, each.file_port};
      }
    }
  }
  for (auto& [host, source] : sources_.answer(ports)) {
    actions.emplace_back(action::Send{{host}, std::move(source)});
  }
}

void Startup::show_setup_output(HostIndex host, std::string_view lines, Actions& actions) const {
  const std::vector<std::string> shown = shown_setup_lines(spec_.host_list.hosts[host].name, lines);
  if (!shown.empty()) actions.emplace_back(action::Say{Tone::note, join(shown, "\n")});
}

void Startup::receive(HostIndex host, const Staged& staged) {
  if (stage_ != Step::preparing || !awaited_.contains(host)) {
    throw ProtocolError("files that were not offered");
  }
  awaited_.erase(host);
  if (staged.problem) {
    // At first, a setup command that fails is the user's to mend, and no spare would do better.
    const bool is_hosts_fault =
        history_.attempt > 0 ||
        (staged.problem->exit_status() == exit_status::host && !staged.setup_failed);
    if (is_hosts_fault && may_lack_hosts()) {
      history_.unable.emplace(host, *staged.problem);
      host_failed(host, staged.problem->text());
    } else {
      problems_.emplace(host, *staged.problem);
    }
    return;
  }
  facts_[host].value().file_clock = staged.file_clock;
  sources_.add_complete(host);
  if (!staged.set_aside.empty()) {
    notes_.emplace(host, formatted("files had changed there, and are kept as {}",
                                   printable(list_some(staged.set_aside), 1000)));
  }
  if (!staged.folder.empty()) notes_.emplace(host, describe_copy(spec_.project, staged));
  for (const std::string& note : staged.notes) notes_.emplace(host, printable(note, 1000));
}

std::vector<JobFolder> Startup::folders(const std::vector<JobFolder>& earlier) const {
  std::map<std::string, std::int64_t> since;
  for (const JobFolder& folder : earlier) since[folder.host.name] = folder.since;
  std::vector<JobFolder> folders;
  for (const Node& node : plan_.nodes) {
    const Host& host = spec_.host_list.hosts[node.host];
    const Facts& facts = facts_[node.host].value();
    const auto known = since.extract(host.name);
    folders.push_back({.host = login_of(host),
                       .path = facts.folder,
                       .since = known ? known.mapped() : facts.file_clock,
                       .is_work_folder = facts.is_work_folder});
  }
  std::ranges::copy_if(earlier, std::back_inserter(folders),
                       [&](const JobFolder& folder) { return since.contains(folder.host.name); });
  return folders;
}

}  // namespace trun
