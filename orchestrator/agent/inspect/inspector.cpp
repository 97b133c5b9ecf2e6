#include "orchestrator/agent/inspect/inspector.hpp"

#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/folders.hpp"
#include "base/text.hpp"
#include "gpu/nvidia_smi.hpp"
#include "orchestrator/agent/inspect/host_facts.hpp"
#include "orchestrator/agent/ranks/program.hpp"

namespace trun {
namespace {

constexpr Duration tool_timeout = 20s;

std::uint64_t free_bytes(const std::string& folder) {
  struct statvfs system{};
  return ::statvfs(folder.c_str(), &system) == 0 ? system.f_bavail * system.f_frsize : 0;
}

std::string cpu_type() {
  utsname system{};
  ::uname(&system);
  const std::string info = read_file("/proc/cpuinfo", std::size_t{8} << 20).value_or("");
  for (const std::string_view line : split(info, '\n')) {
    if (line.starts_with("model name"))
      return formatted("{} {}", std::string_view(system.machine),
                       trim(line.substr(line.find(':') + 1)));
  }
  return system.machine;
}

}  // namespace

Inspector::Inspector(EventLoop& loop, Environment environment, std::function<void(Inspection)> done)
    : loop_(loop),
      environment_(std::move(environment)),
      done_(std::move(done)),
      found_{.asked_at = wall_time()} {
  found_.user = current_account().name;
  if (found_.user.empty()) found_.user = formatted("user {}", ::getuid());
  found_.cpu = cpu_type();
  found_.disk_bytes = free_bytes(home_folder() + "/");  // Without a home, copies go under /.
  found_.shm_bytes = free_bytes("/dev/shm");
  found_.open_files = open_file_limit_of_children();
  rlimit limit{};
  found_.locked_bytes = ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur : 0;
  found_.processes = ::getrlimit(RLIMIT_NPROC, &limit) == 0 ? limit.rlim_cur : 0;
  found_.has_rdma = !list_folder("/sys/class/infiniband").empty();
  for (const auto& [name, value] : environment_) {
    if (name.starts_with("NCCL_")) found_.nccl_settings[name] = value;
  }
  scratch_.add_search_paths(environment_);
  ask(nvidia_smi::devices_command(), [this](const std::string& output) { read_gpus(output); });
  ask({"trun-bench-nccl", "--nccl-version"},
      [this](const std::string& output) { found_.nccl = last_line(output); });
  ask({"python3", "--version"}, [this](const std::string& output) {
    found_.python = last_line(output.substr(output.find(' ') + 1));
  });
  one_done();
}

void Inspector::ask(std::vector<std::string> command,
                    const std::function<void(const std::string&)>& take) {
  std::optional<Command> tool = find_tool(command.front(), environment_);
  if (!tool) return;
  tool->arguments = std::move(command);
  ++awaited_;
  captures_.emplace_back(loop_, *tool, tool_timeout, [this, take](const Capture::Result& result) {
    take(result.output);
    one_done();
  });
}

void Inspector::read_gpus(const std::string& output) {
  for (const nvidia_smi::Device& device : nvidia_smi::parse_devices(output)) {
    gpus_by_uuid_[device.uuid] = found_.gpus.size();
    found_.gpus.push_back({device.index, device.name, device.used_bytes, device.total_bytes});
    found_.driver = device.driver_version;
  }
  ask(nvidia_smi::processes_command(), [this](const std::string& users) { read_gpu_users(users); });
}

void Inspector::read_gpu_users(const std::string& output) {
  for (const nvidia_smi::Process& process : nvidia_smi::parse_processes(output)) {
    const auto gpu = gpus_by_uuid_.find(process.gpu_uuid);
    if (gpu == gpus_by_uuid_.end()) continue;
    found_.gpus[gpu->second].users.push_back(formatted(
        "{} ({}, pid {})", owner_of(process.pid), split(process.program, '/').back(), process.pid));
  }
}

void Inspector::one_done() {
  --awaited_;
  if (awaited_ > 0) return;
  remove_tree(scratch_.folder());
  found_.answered_at = wall_time();
  done_(found_);
}

}  // namespace trun
