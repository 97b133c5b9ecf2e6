#include "orchestrator/job/spec.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace trun {

Variables user_variables(const JobSpec& spec, HostIndex index) {
  const Host& host = spec.host_list.hosts[index];
  Variables variables = spec.variables;  // What is inserted first wins.
  variables.insert(host.variables.begin(), host.variables.end());
  variables.insert(spec.host_list.variables.begin(), spec.host_list.variables.end());
  if (!host.is_local || spec.launch != Launch::here)
    variables.insert(spec.forwarded.begin(), spec.forwarded.end());
  return variables;
}

Survey survey_of(const JobSpec& spec, HostIndex index) {
  const Host& host = spec.host_list.hosts[index];
  Survey survey{
      .job_id = spec.id,
      .token = spec.token,
      .host = index,
      .host_timeout = spec.timing.host_timeout,
      .orphan_grace = spec.timing.failure_grace,
      .command = spec.command,
      .project = spec.project,
      .workdir = spec.workdir.empty() ? host.workdir : spec.workdir,
      .search_paths = host.is_local ? Variables{} : spec.search_paths,
      .variables = user_variables(spec, index),
      .address = host.address,
      .find_gpus = spec.request.gpus_per_rank != 0.0,
      .answer_probes =
          spec.host_list.hosts.size() > 1 && !spec.network && host.address.empty() && !spec.dry_run,
      .hold_port = std::ranges::any_of(
          spec.request.roles, [](const Role& role) { return !role.endpoint_variable.empty(); }),
      .prepended = spec.prepended,
      .python = host.is_local ? std::nullopt : spec.python,
      .setup = host.is_only_head ? "" : spec.setup,
      .passes_files = spec.passes_files && !spec.dry_run,
      .is_submitted = spec.launch != Launch::here,
      .host_name = formatted("{}:{}", host.name, host.port),
      .is_only_head = host.is_only_head,
      .job_name = spec.name,
      .job_since = spec.created_seconds(),
      .reads_use = spec.waits() || host.slots.has_value(),
      .role_ports = static_cast<std::uint32_t>(spec.request.worlds.size()) * ports_per_role,
  };
  for (const RoleRequest& role : spec.request.worlds) {
    if (role.gpus_per_rank > 0.0) survey.find_gpus = true;
  }
  if (host.is_only_head) survey.find_gpus = false;
  if (host.is_local && !survey.is_submitted) survey.project = {.folder = spec.project.folder};
  return survey;
}

}  // namespace trun
