// The port of PyTorch's store.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "base/descriptor.hpp"
#include "orchestrator/rendezvous/torch_store.hpp"
#include "transport/io/byte_stream.hpp"
#include "transport/io/loop_listener.hpp"
#include "transport/protocol/agent/ranks.hpp"
#include "transport/protocol/agent/rendezvous.hpp"

namespace trun {

/// Serves PyTorch's store for one attempt. Its protocol has no secret, so only the job's hosts may
/// call.
class StorePort {
 public:
  /// Throws Error if the port is taken.
  StorePort(EventLoop& loop, const StoreOrder& order, std::function<void(StoreState)> report);

 private:
  using ClientId = TorchStore::ClientId;
  struct Client {
    std::unique_ptr<ByteStream> stream;
    std::string unsent{};
    std::size_t sent = 0;
  };

  void add_client(Descriptor socket);
  void receive(ClientId id, std::string_view bytes);
  /// Throws ProtocolError.
  void check_room(const Client& client, std::size_t bytes) const;
  void queue(ClientId id, std::string_view bytes);
  void flush(ClientId id);
  void drop(ClientId id);
  void report_soon();
  void report();

  EventLoop& loop_;
  std::set<std::string> admitted_;
  std::function<void(StoreState)> report_;
  std::deque<LoopListener> listeners_;
  std::map<ClientId, Client> clients_;
  std::set<ClientId> to_flush_;
  ClientId last_id_ = 0;
  TorchStore store_{[this](ClientId id, std::string_view bytes) { queue(id, bytes); }};
  std::size_t all_unsent_bytes_ = 0;
  std::string refused_;
  std::string dropped_;
  StoreState reported_;
  Timer report_timer_;
};

}  // namespace trun
