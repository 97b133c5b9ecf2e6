// What a host list says about each host.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "transport/protocol/agent/common.hpp"

namespace trun {

// Each limit is far above real use, and is checked before anything is allocated for it.
inline constexpr std::size_t host_file_bytes_max = std::size_t{4} << 20;
inline constexpr std::size_t hosts_max = 65536;
inline constexpr std::uint32_t ranks_per_host_max = 16384;
inline constexpr std::uint32_t ranks_max = 1U << 20;

struct Host {
  std::string name;
  bool is_local = false;  ///< The launch machine is reached without SSH.
  std::string user{};
  std::uint16_t port = 0;
  std::string identity{};
  std::string address{};
  std::optional<std::uint32_t> slots{};
  std::optional<std::vector<std::uint32_t>> gpus{};
  std::string workdir{};
  std::optional<std::uint32_t> ranks_without_gpus{};  ///< Unlike `slots`, this is no limit.
  Variables labels{};
  Variables variables{};
  bool is_only_head = false;  ///< It heads a submitted job, and gets no rank.
  TRUN_FIELDS(name, is_local, user, port, identity, address, slots, gpus, workdir,
              ranks_without_gpus, labels, variables, is_only_head)
};

/// Two entries with equal keys name one machine. Case does not matter, one name with two ports is
/// two machines, and no port means SSH's usual one.
using MachineKey = std::pair<std::string, std::uint16_t>;
[[nodiscard]] inline MachineKey machine_key(std::string_view name, std::uint16_t port) {
  return {lowercase(name), port == 0 ? 22 : port};
}

struct HostList {
  std::vector<Host> hosts;
  Variables variables{};  ///< Every host gets these, and its own win.
  TRUN_FIELDS(hosts, variables)
};

}  // namespace trun
