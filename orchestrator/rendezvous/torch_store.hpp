// The key-value store through which PyTorch's ranks find each other.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "orchestrator/rendezvous/store_request.hpp"
#include "transport/protocol/wire.hpp"

namespace trun {

/// PyTorch's TCPStore server, as its clients from 2.1 on expect it. It turns received bytes into
/// bytes to send, and does no I/O.
class TorchStore {
 public:
  using ClientId = std::uint64_t;

  /// This limits values, queues, waits and unfinished requests together.
  static constexpr std::size_t held_bytes_max = std::size_t{4} << 30;

  explicit TorchStore(std::function<void(ClientId, std::string_view)> send)
      : send_(std::move(send)) {}

  /// Throws ProtocolError where PyTorch's server would drop the client, and past the store's limit.
  void receive(ClientId id, std::string_view bytes);
  void forget(ClientId id);

  /// Returns how many clients have announced themselves as members of a process group.
  [[nodiscard]] std::uint64_t joins() const { return joins_; }

  [[nodiscard]] std::size_t bytes_held() const { return held_bytes_; }

 private:
  /// The clients in each barrier, by the count at which they may leave.
  using Barrier = std::multimap<std::int64_t, ClientId>;
  struct Client {
    StoreRequestDecoder decoder;
    std::size_t request_bytes = 0;  ///< This much of its unfinished request is accounted for.
    std::set<std::string> awaited_keys;
    std::optional<std::pair<std::string, Barrier::iterator>> barrier;
  };

  void serve(ClientId id, StoreRequest request);
  void compare_set(ClientId id, StoreRequest request);
  void enter_barrier(ClientId id, const std::string& key, std::int64_t size);
  void leave_barrier(Client& client);
  void serve_queue(ClientId id, StoreRequest request);

  [[nodiscard]] std::string_view value_of(const std::string& key) const;
  void set(const std::string& key, std::string value);
  void append(const std::string& key, const std::string& more);
  std::int64_t add(const std::string& key, std::int64_t amount);
  [[nodiscard]] bool has(const std::string& key) const;
  void wait(ClientId id, const std::vector<std::string>& keys);
  void cancel_waits(ClientId id);
  void wake(const std::string& key, std::size_t clients_max);
  void account(std::size_t added, std::size_t removed);
  void reply(ClientId id, const WireNumber auto& number) const {
    send_(id, {reinterpret_cast<const char*>(&number), sizeof number});
  }
  void reply_text(ClientId id, std::string_view text) const;

  std::function<void(ClientId, std::string_view)> send_;
  std::map<ClientId, Client> clients_;
  std::unordered_map<std::string, std::string> values_;
  std::unordered_map<std::string, std::deque<std::string>> queues_;  ///< No queue here is empty.
  std::unordered_map<std::string, std::deque<ClientId>> waiters_;
  std::unordered_map<std::string, Barrier> barriers_;
  std::size_t held_bytes_ = 0;
  std::uint64_t joins_ = 0;
};

}  // namespace trun
