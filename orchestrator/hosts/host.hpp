// What a host list says about each host.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

struct HostList {
  std::vector<Host> hosts;
  Variables variables{};  ///< Every host gets these, and its own win.
  TRUN_FIELDS(hosts, variables)
};

}  // namespace trun
