#include "orchestrator/job/spec.hpp"

namespace trun {

Variables user_variables(const JobSpec& spec, HostIndex index) {
  const Host& host = spec.host_list.hosts[index];
  Variables variables = spec.variables;  // What is inserted first wins.
  variables.insert(host.variables.begin(), host.variables.end());
  variables.insert(spec.host_list.variables.begin(), spec.host_list.variables.end());
  if (!host.is_local) variables.insert(spec.forwarded.begin(), spec.forwarded.end());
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
      .wrapper = spec.wrapper,
      .is_pool = spec.request.pool,
  };
  if (host.is_local) survey.project = {.folder = spec.project.folder};
  return survey;
}

}  // namespace trun
