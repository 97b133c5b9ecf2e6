#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "orchestrator/rendezvous/torch_store.hpp"
#include "transport/agent_messages.hpp"
#include "transport/byte_stream.hpp"
#include "transport/descriptor.hpp"
#include "transport/event_loop.hpp"

namespace trun {

/// Serves PyTorch's store for one attempt. Its protocol has no secret, so only the job's hosts may
/// call.
class StorePort {
 public:
  /// Throws Error if the port is taken.
  StorePort(EventLoop& loop, const StoreOrder& order, std::function<void(StoreState)> report);

 private:
  using ClientId = TorchStore::ClientId;
  struct Listener {
    Listener(EventLoop& loop, Descriptor listening)
        : socket(std::move(listening)), watcher(loop, socket.get()), pause(loop) {}
    Descriptor socket;
    Watcher watcher;
    Timer pause;
  };
  struct Client {
    std::unique_ptr<ByteStream> stream;
    std::string unsent{};
    std::size_t sent = 0;
  };

  void accept(Listener& listener);
  void receive(ClientId id, std::string_view bytes);
  void queue(ClientId id, std::string_view bytes);
  void flush(ClientId id);
  void drop(ClientId id);
  void report_soon();

  EventLoop& loop_;
  std::set<std::string> admitted_;
  std::function<void(StoreState)> report_;
  std::deque<Listener> listeners_;
  std::map<ClientId, Client> clients_;
  std::set<ClientId> to_flush_;
  ClientId last_id_ = 0;
  TorchStore store_{[this](ClientId id, std::string_view bytes) { queue(id, bytes); }};
  std::string refused_;
  StoreState reported_;
  Timer report_timer_;
};

}  // namespace trun
