// The messages before the first rank starts: the survey and the probes.
#pragma once

#include <functional>

#include "transport/protocol/agent/claims.hpp"
#include "transport/protocol/frames.hpp"

namespace trun {

/// A file under the launcher's folder.
struct ProjectFile {
  std::string path{};          ///< The path is relative to that folder, and has no "..".
  std::uint32_t argument = 0;  ///< If the command names the file, this is the argument's index.
  std::uint64_t size = 0;
  std::uint32_t mode = 0;  ///< The mode includes the file's type, as stat gives it.
  std::string digest{};
  TRUN_FIELDS(path, argument, size, mode, digest)
};

/// The folder from which the job was launched.
struct Project {
  std::string folder{};
  std::string work_folder{};         ///< A host that needs copies keeps them under this name.
  std::vector<ProjectFile> files{};  ///< These are the files that the command names.
  bool sync = false;
  bool has_data = false;            ///< `--copy` was given.
  std::vector<ProjectFile> code{};  ///< A host that runs its own copy of the folder compares these.
  /// Each path of the launch machine whose files are sent has its place in the work folder: "" for
  /// the project's folder, or else a slash and a name.
  Variables places{};
  std::string own_folder{};  ///< If set, the job has this work folder to itself.
  TRUN_FIELDS(folder, work_folder, files, sync, has_data, code, places, own_folder)
};

/// What a host must have for the Python environment that is to be sent.
struct PythonNeeds {
  std::string folder{};
  std::uint32_t glibc_minor = 0;
  std::string glibc_file{};  ///< This file needs that version of glibc.
  bool is_optional = false;  ///< A host that has the same folder keeps to that.
  TRUN_FIELDS(folder, glibc_minor, glibc_file, is_optional)
};

/// Describes the job, and is answered by Facts. It is the first message, and comes again before
/// each later plan.
struct Survey {
  std::string job_id{};
  std::string token{};
  HostIndex host{};
  Duration host_timeout{};
  Duration orphan_grace{};  ///< Ranks get this grace when the agent stops them on its own.
  std::vector<std::string> command{};
  Project project{};
  std::string workdir{};
  Variables search_paths{};  ///< Entries that exist on the host go ahead of the host's own.
  Variables variables{};
  std::string address{};  ///< The host list gives this name or address, and the host resolves it.
  bool find_gpus = false;
  bool answer_probes = false;
  std::uint32_t round = 0;  ///< Each plan has a higher round than the one before.
  bool is_restart = false;  ///< In a restart, a copy that was edited is no error.
  /// A rank will listen at the free port, and others will trust it, so no other user may take it.
  bool hold_port = false;
  Variables prepended{};  ///< Each value goes in front of the one that the variable would have.
  std::optional<PythonNeeds> python{};
  std::string setup{};
  bool passes_files = false;  ///< Other hosts may fetch the job's files from this one.
  /// The job outlives this agent, and a later one must find the host ready without a launch
  /// machine.
  bool is_submitted = false;
  std::string host_name{};
  bool is_only_head = false;  ///< The host keeps the job's files for others, and runs nothing.
  std::string job_name{};
  std::uint64_t job_since = 0;
  bool reads_use = false;        ///< A host with GPUs reports its use in any case.
  std::uint32_t role_ports = 0;  ///< A job with several roles needs this many more free ports.
  TRUN_FIELDS(job_id, token, host, host_timeout, orphan_grace, command, project, workdir,
              search_paths, variables, address, find_gpus, answer_probes, round, is_restart,
              hold_port, prepended, python, setup, passes_files, is_submitted, host_name,
              is_only_head, job_name, job_since, reads_use, role_ports)
};

/// One address of one network interface of a host.
struct InterfaceAddress {
  std::string interface{};
  std::string address{};
  std::uint8_t prefix_length = 0;
  std::uint32_t megabits = 0;  ///< The speed is 0 if it is unknown, or the link is virtual.
  bool carries_ssh = false;
  std::uint16_t probe_port = 0;  ///< The port is 0 if nothing answers probes at this address.
  std::uint16_t file_port = 0;   ///< The port is 0 if the host passes on no files there.
  TRUN_FIELDS(interface, address, prefix_length, megabits, carries_ssh, probe_port, file_port)
};

/// What a host has, and what keeps the job from starting there.
struct Facts {
  std::vector<Error> problems{};
  std::vector<Error> notes{};  ///< These are worth saying, but do not stop the job.
  std::uint32_t cores = 1;
  std::vector<Gpu> gpus{};
  std::optional<std::string> gpu_mask{};  ///< This is the host's own CUDA_VISIBLE_DEVICES.
  std::vector<InterfaceAddress> addresses{};
  std::string listed_address{};  ///< This is Survey::address, resolved to a number.
  std::string network_stack{};   ///< Hosts that share a loopback interface have equal values.
  std::uint16_t free_port = 0;
  bool needs_staging = false;
  std::uint32_t round = 0;                 ///< This repeats Survey::round.
  std::uint16_t second_port = 0;           ///< JAX's coordinator needs a free port of its own.
  std::vector<std::string> set_by_site{};  ///< The site's files set these variables.
  std::string folder{};                    ///< The ranks are to run here.
  bool is_work_folder = false;
  bool takes_python = false;
  std::int64_t file_clock = 0;  ///< A file that changed now would get this time, in nanoseconds.
  HostUse use{};
  std::vector<std::uint16_t> role_ports{};
  TRUN_FIELDS(problems, notes, cores, gpus, gpu_mask, addresses, listed_address, network_stack,
              free_port, needs_staging, round, second_port, set_by_site, folder, is_work_folder,
              file_clock, takes_python, use, role_ports)
};

/// Tells the launcher what the agent does before its next answer, in case that takes long.
struct Busy {
  std::string activity{};  ///< It reads like "looking up the name gpu1".
  TRUN_FIELDS(activity)
};

/// Sends a Busy. It may be called from any thread.
using TellActivity = std::function<void(std::string activity)>;

struct ProbeTarget {
  HostIndex host{};
  std::string address{};
  std::uint16_t port = 0;
  TRUN_FIELDS(host, address, port)
};

/// Asks the agent to connect to other hosts. Each target is answered by a ProbeResult.
struct Probe {
  std::vector<ProbeTarget> targets{};
  TRUN_FIELDS(targets)
};

struct ProbeResult {
  ProbeTarget target{};
  std::string failure{};  ///< The text is empty if the expected host answered.
  TRUN_FIELDS(target, failure)
};

}  // namespace trun
