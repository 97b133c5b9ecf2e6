// Each takes any bytes, and must return or throw trun's Error. The property tests call them too.
#pragma once

#include "base/text.hpp"
#include "orchestrator/files/manifest.hpp"
#include "orchestrator/hosts/host_collector.hpp"
#include "orchestrator/hosts/host_file.hpp"
#include "orchestrator/hosts/trun_toml.hpp"
#include "orchestrator/rendezvous/pmi.hpp"
#include "orchestrator/rendezvous/torch_store.hpp"
#include "transport/protocol/agent/messages.hpp"
#include "worker/pool/parcel_socket.hpp"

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

inline void parcels(std::string_view bytes) {
  pool::ParcelDecoder decoder;
  decoder.allow_bodies(65536);
  while (const auto parcel = decoder.next(bytes)) {
    TRUN_ASSERT(parcel->fields.size() <= pool::fields_bytes_max && parcel->body.size() <= 65536);
    if (parcel->body.size() % 2 == 0)
      static_cast<void>(decode_variant<pool::FromWorker>(parcel->fields));
    if (parcel->body.size() % 2 == 1)
      static_cast<void>(decode_variant<pool::ToWorker>(parcel->fields));
  }
}

/// The first byte chooses the size of the pieces, and two clients send the same requests.
inline void torch_store(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::size_t piece_bytes = 1U + static_cast<unsigned char>(bytes.front());
  TorchStore store([](TorchStore::ClientId, std::string_view) {});
  for (const TorchStore::ClientId client : {1U, 2U}) {
    for (std::size_t at = 1; at < bytes.size(); at += piece_bytes) {
      store.receive(client, bytes.substr(at, piece_bytes));
    }
  }
  store.forget(1);
  store.forget(2);
  TRUN_ASSERT(store.bytes_held() <= 1000 * bytes.size());
}

inline void pmi(std::string_view bytes) {
  Pmi server(2, "");
  for (const std::string_view line : split(bytes, '\n')) {
    const Pmi::Answer answer = server.handle(Rank{0}, line);
    TRUN_ASSERT(!contains(answer.line, "\n"));
    if (answer.barrier) server.learn({&*answer.barrier, 1});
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

inline void trun_toml(std::string_view bytes) {
  const std::map<std::string, SettingType> keys{{"checkpoints", SettingType::text},
                                                {"copy", SettingType::list},
                                                {"hosts", SettingType::text_or_list},
                                                {"max-restarts", SettingType::number},
                                                {"sync", SettingType::truth}};
  TRUN_ASSERT(parse_trun_toml(bytes, "trun.toml", keys).roles.size() <= roles_max);
}

/// No path that comes out can leave its folder.
inline void manifest(std::string_view bytes) {
  for (const FileEntry& entry : decode_manifest(bytes)) {
    TRUN_ASSERT(!entry.path.starts_with('/') && !contains("/" + entry.path + "/", "/../"));
  }
}

}  // namespace trun::fuzz
