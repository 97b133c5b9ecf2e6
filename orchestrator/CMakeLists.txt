# These folders decide, and do no I/O but for reading a host file.
add_folder(orchestrator/hosts USES transport_protocol_agent)
add_folder(orchestrator/plan USES orchestrator_hosts gpu)
add_folder(orchestrator/rendezvous USES orchestrator_plan)
add_folder(orchestrator/job/checkpoints USES orchestrator_plan)
add_folder(orchestrator/job/torch USES orchestrator_plan)
add_folder(orchestrator/succession USES orchestrator_hosts)
add_folder(orchestrator/job USES orchestrator_rendezvous orchestrator_job_checkpoints
           orchestrator_job_torch)

add_folder(orchestrator/files USES transport_protocol_agent ssh_libraries)

# These run on the launch machine.
add_folder(orchestrator/output USES orchestrator_plan)
add_folder(orchestrator/record USES orchestrator_job orchestrator_output ssh_libraries)
add_folder(orchestrator/launcher USES orchestrator_record orchestrator_files transport_connect)
add_folder(orchestrator/report USES orchestrator_record)
add_folder(orchestrator/check USES orchestrator_launcher)
add_folder(orchestrator/pull USES orchestrator_client)
add_folder(orchestrator/task_files USES orchestrator_launcher)

# These run on each host.
add_folder(orchestrator/agent/keeper USES orchestrator_agent_ranks)
add_folder(orchestrator/agent/servers USES orchestrator_rendezvous transport_connect)
add_folder(orchestrator/agent/pmix USES transport_protocol_agent pmix_libraries)
add_folder(orchestrator/agent/inspect USES orchestrator_agent_keeper)
add_folder(orchestrator/agent/ranks USES orchestrator_plan transport_connect)
add_folder(orchestrator/agent/staging USES orchestrator_agent_ranks orchestrator_files)
add_folder(orchestrator/agent/checkpoints USES orchestrator_agent_staging orchestrator_job_checkpoints)
add_folder(orchestrator/agent USES orchestrator_agent_inspect orchestrator_agent_servers
           orchestrator_agent_checkpoints orchestrator_record)

# A submitted job has these on its hosts, and is reached from anywhere.
add_folder(orchestrator/head USES orchestrator_agent orchestrator_succession orchestrator_task_files)
add_folder(orchestrator/client USES orchestrator_head)
