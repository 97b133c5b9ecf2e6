// The small types that messages of several topics share.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "transport/protocol/wire.hpp"

namespace trun {

using Variables = std::map<std::string, std::string>;

/// A host's position in the host list. Like Rank, it can be used as a number, but no other number
/// can be passed for it.
enum HostIndex : std::uint32_t {};

constexpr HostIndex& operator++(HostIndex& host) {
  return host = static_cast<HostIndex>(host + 1U);
}
/// Lets fmt print an index.
constexpr std::uint32_t format_as(HostIndex host) { return host; }

}  // namespace trun
