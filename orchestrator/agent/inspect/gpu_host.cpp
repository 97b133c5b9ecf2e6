#include "orchestrator/agent/inspect/gpu_host.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/folders.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

constexpr std::size_t nccl_conf_bytes_max = std::size_t{1} << 20;
constexpr int kernel_records_max = 10000;

std::optional<Error> find_port_fault(const std::string& device, const std::string& port) {
  const auto value_of = [&](const char* name) {
    const std::string path = formatted("/sys/class/infiniband/{}/ports/{}/{}", device, port, name);
    return std::string(trim(read_file(path, 4096).value_or("")));
  };
  const std::string state = value_of("state");  // It reads like "4: ACTIVE".
  const std::string name = formatted("InfiniBand port {} of {}", port, device);
  if (state.ends_with("INIT") || state.ends_with("ARMED")) {
    return Error(ErrorCode::system, name + " has a link, but is not active",
                 "see that a subnet manager runs");
  }
  if (state.ends_with("DOWN") && parse_unsigned(value_of("counters/link_downed")) > 0U) {
    return Error(ErrorCode::system, name + " has gone down", "check its cable and its switch");
  }
  return std::nullopt;
}

}  // namespace

// Slurm and containers deny a job the devices that it was not given, and `access` sees that.
bool has_nvidia_devices() {
  return std::ranges::any_of(list_folder("/dev"), [](const std::string& name) {
    return name.starts_with("nvidia") && parse_unsigned(name.substr(6)) &&
           ::access(("/dev/" + name).c_str(), R_OK | W_OK) == 0;
  });
}

std::vector<Error> find_infiniband_faults() {
  std::vector<Error> faults;
  for (const std::string& device : list_folder("/sys/class/infiniband")) {
    for (const std::string& port : list_folder("/sys/class/infiniband/" + device + "/ports")) {
      if (auto fault = find_port_fault(device, port)) faults.push_back(std::move(*fault));
    }
  }
  return faults;
}

std::vector<std::string> variables_in_nccl_conf(const Environment& environment) {
  const auto named = environment.find("NCCL_CONF_FILE");
  const bool is_named = named != environment.end() && !named->second.empty();
  std::vector<std::string> names;
  for (const std::string& path :
       {is_named ? named->second : home_folder() + "/.nccl.conf", std::string("/etc/nccl.conf")}) {
    if (!is_regular_file(path)) continue;
    std::string text;
    try {
      text = read_file(path, nccl_conf_bytes_max).value_or("");
    } catch (const Error&) {
      continue;  // A file past the limit is no configuration.
    }
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("NCCL_") && contains(line, "="))
        names.emplace_back(split(line, '=').front());
    }
  }
  return names;
}

KernelLog::KernelLog() : file_(open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK)) {
  if (file_) ::lseek(file_.get(), 0, SEEK_END);
}

std::string KernelLog::read_driver_messages() const {
  std::string messages;
  std::array<char, 8192> buffer;
  for (int count = 0; file_ && count < kernel_records_max; ++count) {
    const ssize_t size = ::read(file_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EPIPE) continue;  // Older records have been overwritten.
    if (size <= 0) break;
    const std::string_view record(buffer.data(), static_cast<std::size_t>(size));
    if (contains(record, "NVRM: Xid")) messages += record;
  }
  return messages;
}

}  // namespace trun
