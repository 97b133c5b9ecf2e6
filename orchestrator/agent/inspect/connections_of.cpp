#include "orchestrator/agent/inspect/connections_of.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/descriptor.hpp"
#include "base/folders.hpp"
#include "base/text.hpp"
#include "orchestrator/agent/keeper/descendants.hpp"

namespace trun {
namespace {

/// Returns the sockets under the names that the links in /proc/PID/fd give them.
std::set<std::string> sockets_connected_to(std::uint16_t port) {
  const std::string ending = formatted(":{:04X}", port);
  std::set<std::string> names;
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string table = read_file(path, std::size_t{64} << 20).value_or("");
    for (const std::string_view line : split(table, '\n')) {
      const auto fields = split_words(line);
      if (fields.size() > 9 && fields[2].ends_with(ending) && fields[3] == "01")
        names.insert(formatted("socket:[{}]", fields[9]));
    }
  }
  return names;
}

bool holds_any(pid_t pid, const std::set<std::string>& sockets) {
  const std::string folder = formatted("/proc/{}/fd/", pid);
  return std::ranges::any_of(list_folder(folder), [&](const std::string& name) {
    std::array<char, 64> target{};
    return ::readlink((folder + name).c_str(), target.data(), target.size() - 1) > 0 &&
           sockets.contains(target.data());
  });
}

}  // namespace

std::vector<Rank> ranks_connected_to(std::uint16_t port, const std::map<Rank, pid_t>& ranks) {
  const std::set<std::string> sockets = sockets_connected_to(port);
  std::map<pid_t, Rank> owners;
  for (const auto& [rank, pid] : ranks) owners[pid] = rank;
  std::set<Rank> connected;
  for (const Descendant& process : sockets.empty() ? std::vector<Descendant>() : descendants()) {
    if (owners.contains(process.parent)) owners[process.pid] = owners[process.parent];
    if (owners.contains(process.pid) && holds_any(process.pid, sockets))
      connected.insert(owners[process.pid]);
  }
  return {connected.begin(), connected.end()};
}

}  // namespace trun
