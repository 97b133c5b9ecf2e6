// Each takes any bytes, and must return or throw trun's Error. The property tests call them too.
#pragma once

#include "orchestrator/hosts/host_collector.hpp"
#include "orchestrator/hosts/host_file.hpp"

namespace trun::fuzz {

inline void frames(std::string_view bytes) {
  FrameDecoder decoder(65536);
  while (const auto message = decoder.next(bytes)) {
    TRUN_ASSERT(message->size() <= 65536);
    if (message->size() % 3 == 0) static_cast<void>(decode_from_agent(*message));
    if (message->size() % 3 == 1) static_cast<void>(decode_to_agent(*message));
    if (message->size() % 3 == 2) static_cast<void>(decode_variant<FromRank>(*message));
  }
}

/// No name that comes out can pass for an option, or mean anything to a shell.
inline void check_hosts(const std::vector<Host>& hosts) {
  TRUN_ASSERT(!hosts.empty() && hosts.size() <= hosts_max);
  for (const Host& host : hosts) {
    TRUN_ASSERT(!host.name.empty() && !host.name.starts_with('-') && !host.user.starts_with('-'));
    TRUN_ASSERT(
        (host.name + host.user).find_first_of(std::string_view(" \n\t\0;$`'\"&|<>()*\\", 17)) ==
        std::string::npos);
  }
}

inline void host_list(std::string_view bytes) {
  HostCollector collector;
  collector.add_list(bytes, {}, "");
  check_hosts(collector.take());
}

inline void host_file(std::string_view bytes) {
  check_hosts(parse_host_file(bytes, "hosts", "/").hosts);
}

}  // namespace trun::fuzz
