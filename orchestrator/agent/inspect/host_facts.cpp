#include "orchestrator/agent/inspect/host_facts.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <pwd.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "base/abstract_socket.hpp"
#include "base/proc_stat.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "transport/io/tcp.hpp"

namespace trun {
namespace {

// Hosts that run many containers have an address for each; the rest are not considered.
constexpr std::size_t addresses_max = 64;

/// Returns the numbers in a small file of /proc or /sys, with 0 for a word.
std::vector<std::uint64_t> numbers_in(const std::string& path) {
  const std::string text = read_file(path, 4096).value_or("");
  std::vector<std::uint64_t> numbers;
  for (const auto word : split_words(text)) numbers.push_back(parse_unsigned(word).value_or(0));
  return numbers;
}

std::uint32_t link_megabits(const std::string& interface) {
  const std::string folder = "/sys/class/net/" + interface;
  // Bridges, tunnels and veth pairs report speeds that mean nothing.
  if (::access((folder + "/device").c_str(), F_OK) != 0 &&
      ::access((folder + "/bonding").c_str(), F_OK) != 0) {
    return 0;
  }
  const auto speed = numbers_in(folder + "/speed");
  return speed.empty() ? 0 : static_cast<std::uint32_t>(speed[0]);
}

std::uint64_t cores_in_quota(const std::string& group, bool is_v2) {
  const std::string folder = (is_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + group;
  std::vector<std::uint64_t> quota =
      numbers_in(folder + (is_v2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  if (!is_v2)
    std::ranges::copy(numbers_in(folder + "/cpu.cfs_period_us"), std::back_inserter(quota));
  if (quota.size() != 2 || quota[0] == 0 || quota[1] == 0) return UINT64_MAX;
  return (quota[0] + quota[1] - 1) / quota[1];
}

bool is_link_local(const IpAddress& address) {
  return address.is_v6 && address.bytes[0] == 0xfe && (address.bytes[1] & 0xc0) == 0x80;
}

Descriptor claim_name(std::uint16_t port) {
  // An abstract name belongs to the network namespace, as the port does, and dies with its owner.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  formatted("trun-port-{}", port).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  Descriptor claim(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::bind(claim.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  return claim;
}

}  // namespace

std::uint32_t usable_cores() {
  cpu_set_t allowed{};
  std::uint64_t cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? static_cast<std::uint64_t>(CPU_COUNT(&allowed))
                            : static_cast<std::uint64_t>(::sysconf(_SC_NPROCESSORS_ONLN));
  // A line reads like "0::/a/b" under cgroup v2, and like "3:cpu,cpuacct:/a/b" under v1.
  const std::string groups = read_file("/proc/self/cgroup", 65536).value_or("0::/");
  for (const std::string_view line : split(groups, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3 ||
        (!fields[1].empty() && std::ranges::count(split(fields[1], ','), "cpu") == 0))
      continue;
    const bool is_v2 = fields[1].empty();
    std::string group;
    for (const std::string_view name : split(fields[2], '/')) {
      group += formatted("/{}", name);
      cores = std::min(cores, cores_in_quota(group, is_v2));
    }
  }
  return static_cast<std::uint32_t>(cores);
}

std::vector<InterfaceAddress> interface_addresses() {
  const std::string ssh_connection = environment_value("SSH_CONNECTION");
  const auto ssh_words = split_words(ssh_connection);
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return {};
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto address = address_of(entry->ifa_addr);
    if (!address || (entry->ifa_flags & IFF_RUNNING) == 0 || is_link_local(*address)) continue;
    int prefix_length = 0;
    for (const std::uint8_t byte : address_of(entry->ifa_netmask).value_or(IpAddress{}).bytes) {
      prefix_length += std::popcount(byte);
    }
    found.push_back({.interface = entry->ifa_name,
                     .address = address->text(),
                     .prefix_length = static_cast<std::uint8_t>(prefix_length),
                     .megabits = link_megabits(entry->ifa_name),
                     .carries_ssh = ssh_words.size() > 2 && ssh_words[2] == address->text()});
    if (found.size() == addresses_max) break;
  }
  ::freeifaddrs(list);
  return found;
}

std::string network_stack_id() {
  struct stat network{};
  ::stat("/proc/self/ns/net", &network);
  // The name tells apart machines restored from one snapshot, which share a boot id.
  return formatted("{} {} {}", read_file("/proc/sys/kernel/random/boot_id", 4096).value_or(""),
                   network.st_ino, machine_name());
}

ClaimedPort claim_port() {
  constexpr int tries = 200;
  auto ephemeral = numbers_in("/proc/sys/net/ipv4/ip_local_port_range");
  ephemeral.resize(2);
  std::minstd_rand random(static_cast<unsigned>(Clock::now().time_since_epoch().count()));
  for (int attempt = 0; attempt < tries; ++attempt) {
    // The first tries avoid the ports that torchrun and Kubernetes use. Later, any port will do.
    const bool choosy = attempt < tries / 2;
    const auto port = static_cast<std::uint16_t>(10000 + random() % (choosy ? 19000 : 55000));
    if (choosy && port >= ephemeral[0] && port <= ephemeral[1]) continue;
    Descriptor claim = claim_name(port);
    if (claim && port_is_free(port)) return {port, std::move(claim)};
  }
  throw Error(ErrorCode::system, "no free TCP port was found for MASTER_PORT");
}

Descriptor succeed_earlier_agent(const std::string& job, HostIndex host) {
  const std::string name = formatted("trun-agent-{}-{}", job, host);
  if (Descriptor socket = listen_abstract(name)) return socket;
  const pid_t earlier = trusted_peer(connect_abstract(name)).value_or(0);
  if (earlier > 0 && read_proc_stat(earlier).value_or(ProcStat{}).is_stopped)
    ::kill(earlier, SIGKILL);
  return {};
}

std::string owner_of(const std::string& pid) {
  struct stat status{};
  if (!parse_unsigned(pid) || ::stat(("/proc/" + pid).c_str(), &status) != 0) return "someone";
  const passwd* account = ::getpwuid(status.st_uid);
  return account != nullptr ? account->pw_name : formatted("user {}", status.st_uid);
}

}  // namespace trun
