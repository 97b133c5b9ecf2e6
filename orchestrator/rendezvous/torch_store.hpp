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

#include "transport/wire.hpp"

namespace trun {

/// PyTorch's TCPStore server, as its clients from 2.1 on expect it. Bytes in, bytes out; no I/O.
class TorchStore {
 public:
  using ClientId = std::uint64_t;

  explicit TorchStore(std::function<void(ClientId, std::string_view)> send)
      : send_(std::move(send)) {}

  /// Throws ProtocolError where PyTorch's server would drop the client, and past the store's limit.
  void receive(ClientId id, std::string_view bytes);
  void forget(ClientId id);

  /// How many clients have said that they are one of a world.
  [[nodiscard]] std::uint64_t joins() const { return joins_; }

 private:
  class Request;
  struct Client {
    std::string unread;
    std::optional<bool> is_old;  ///< Of PyTorch 2.1, which does not validate and counts from SET.
    std::set<std::string> awaited_keys;
  };
  struct Barrier {
    std::string key;
    std::int64_t size;
  };

  /// Each reads its whole request before it changes anything.
  void serve(ClientId id, Request& request);
  void serve_keys(ClientId id, std::uint8_t number, Request& request);
  void serve_several(ClientId id, std::uint8_t number, Request& request);
  void serve_queues(ClientId id, std::uint8_t number, Request& request);

  void set(const std::string& key, std::string value);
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
  std::unordered_map<std::string, std::deque<std::string>> queues_;  ///< None is empty.
  std::unordered_map<std::string, std::deque<ClientId>> waiters_;
  std::map<ClientId, Barrier> barriers_;
  std::size_t stored_bytes_ = 0;
  std::uint64_t joins_ = 0;
};

}  // namespace trun
