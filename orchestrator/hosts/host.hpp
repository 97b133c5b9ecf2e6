#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "transport/agent_messages.hpp"

namespace trun {

// Each limit is far above real use, and is checked before anything is allocated for it.
inline constexpr std::size_t host_file_bytes_max = std::size_t{4} << 20;
inline constexpr std::size_t hosts_max = 65536;
inline constexpr std::uint32_t ranks_per_host_max = 16384;
inline constexpr std::uint32_t ranks_max = 1U << 20;

struct Host {
  std::string name;
  bool is_local = false;  ///< The launch machine, reached without SSH.
  std::string user{};
  std::uint16_t port = 0;
  std::string identity{};
  std::string address{};
  std::optional<std::uint32_t> slots{};
  std::optional<std::vector<std::uint32_t>> gpus{};
  std::string workdir{};
  std::optional<std::uint32_t> ranks_without_gpus{};  ///< Unlike `slots`, no limit.
  Variables labels{};
  Variables variables{};
};

struct HostList {
  std::vector<Host> hosts;
  Variables variables{};  ///< For every host, below the host's own.
};

}  // namespace trun
