#include "orchestrator/rendezvous/torch_store.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace trun {
namespace {

// This stands for the containers' own memory, so that empty keys and values count too.
constexpr std::size_t entry_bytes = 128;

std::size_t cost_of_key(const std::string& key) { return key.size() + entry_bytes; }

// A wait is listed by its key and by its client, and a new deque takes a block of 512 bytes.
std::size_t cost_in_queue(const std::string& key) { return 2 * cost_of_key(key) + 512; }

}  // namespace

void TorchStore::receive(ClientId id, std::string_view bytes) {
  Client& client = clients_[id];
  while (true) {
    std::optional<StoreRequest> request = client.decoder.next(bytes);
    account(client.decoder.bytes_held(), client.request_bytes);
    client.request_bytes = client.decoder.bytes_held();
    if (!request) return;
    serve(id, std::move(*request));
  }
}

void TorchStore::serve(ClientId id, StoreRequest request) {
  const std::vector<std::string>& keys = request.keys;
  const auto is_there = [this](const std::string& key) { return has(key); };
  switch (request.query) {
    case StoreQuery::validate:
      return;
    case StoreQuery::ping:
      return reply(id, static_cast<std::uint32_t>(request.number));
    case StoreQuery::set:
    case StoreQuery::multi_set:
      for (std::size_t at = 0; at < keys.size(); ++at) set(keys[at], std::move(request.values[at]));
      return;
    case StoreQuery::get:
    case StoreQuery::multi_get:
      for (const std::string& key : keys) reply_text(id, value_of(key));
      return;
    case StoreQuery::compare_set:
      return compare_set(id, std::move(request));
    case StoreQuery::append:
      return append(keys.front(), request.values.front());
    case StoreQuery::add:
      reply(id, add(keys.front(), static_cast<std::int64_t>(request.number)));
      if (keys.front().ends_with("init/")) ++joins_;
      return;
    case StoreQuery::delete_key:
      if (values_.contains(keys.front())) {
        account(0, cost_of_key(keys.front()) + value_of(keys.front()).size());
      }
      return reply(id, std::uint64_t{values_.erase(keys.front())});
    case StoreQuery::check:
      return reply(id, static_cast<std::uint8_t>(std::ranges::all_of(keys, is_there) ? 0 : 1));
    case StoreQuery::wait:
      return wait(id, keys);
    case StoreQuery::cancel_wait:
      cancel_waits(id);
      return reply(id, std::uint8_t{1});
    case StoreQuery::count_keys:
      return reply(id, std::uint64_t{values_.size()});
    case StoreQuery::list_keys:
      reply(id, std::uint64_t{values_.size()});
      for (const auto& [key, value] : values_) reply_text(id, key);
      return;
    case StoreQuery::barrier:
      return enter_barrier(id, keys.front(), static_cast<std::int64_t>(request.number));
    case StoreQuery::queue_push:
    case StoreQuery::queue_pop:
    case StoreQuery::queue_length:
      return serve_queue(id, std::move(request));
  }
}

void TorchStore::compare_set(ClientId id, StoreRequest request) {
  const std::string& key = request.keys.front();
  const std::string& expected = request.values.front();
  if (value_of(key) != expected) {
    reply_text(id, values_.contains(key) ? value_of(key) : expected);
    return;
  }
  reply_text(id, request.values.back());
  set(key, std::move(request.values.back()));
}

void TorchStore::enter_barrier(ClientId id, const std::string& key, std::int64_t size) {
  leave_barrier(clients_[id]);
  const std::int64_t arrived = add(key, 1);
  clients_[id].barrier.emplace(key, barriers_[key].emplace(size, id));
  while (barriers_.contains(key) && barriers_[key].begin()->first <= arrived) {
    const ClientId released = barriers_[key].begin()->second;
    leave_barrier(clients_[released]);
    reply(released, std::uint8_t{0});
  }
}

void TorchStore::leave_barrier(Client& client) {
  if (!client.barrier) return;
  const auto& [key, place] = *client.barrier;
  barriers_[key].erase(place);
  if (barriers_[key].empty()) barriers_.erase(key);
  client.barrier.reset();
}

void TorchStore::serve_queue(ClientId id, StoreRequest request) {
  const std::string& key = request.keys.front();
  if (request.query == StoreQuery::queue_push) {
    account(cost_in_queue(key) + request.values.front().size(), 0);
    queues_[key].push_back(std::move(request.values.front()));
    wake(key, 1);
    return;
  }
  const auto queue = queues_.find(key);
  reply(id, std::uint64_t{queue == queues_.end() ? 0 : queue->second.size()});
  if (request.query != StoreQuery::queue_pop || queue == queues_.end()) return;
  reply_text(id, queue->second.front());
  account(0, cost_in_queue(key) + queue->second.front().size());
  queue->second.pop_front();
  if (queue->second.empty()) queues_.erase(queue);
}

std::string_view TorchStore::value_of(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "" : std::string_view(found->second);
}

void TorchStore::set(const std::string& key, std::string value) {
  account(value.size() + (values_.contains(key) ? 0 : cost_of_key(key)), value_of(key).size());
  values_[key] = std::move(value);
  wake(key, SIZE_MAX);
}

void TorchStore::append(const std::string& key, const std::string& more) {
  account(more.size() + (values_.contains(key) ? 0 : cost_of_key(key)), 0);
  values_[key] += more;
  wake(key, SIZE_MAX);
}

std::int64_t TorchStore::add(const std::string& key, std::int64_t amount) {
  std::int64_t total = 0;
  if (values_.contains(key)) {
    const std::string_view text = value_of(key);
    if (std::from_chars(text.begin(), text.end(), total).ec != std::errc()) {
      throw ProtocolError("it added to a value that is no number");
    }
  }
  total = static_cast<std::int64_t>(static_cast<std::uint64_t>(total) +
                                    static_cast<std::uint64_t>(amount));
  set(key, std::to_string(total));
  return total;
}

bool TorchStore::has(const std::string& key) const {
  return values_.contains(key) || queues_.contains(key);
}

void TorchStore::wait(ClientId id, const std::vector<std::string>& keys) {
  std::set<std::string>& awaited = clients_[id].awaited_keys;
  for (const std::string& key : keys) {
    if (has(key) || awaited.contains(key)) continue;
    account(cost_in_queue(key), 0);
    awaited.insert(key);
    waiters_[key].push_back(id);
  }
  if (awaited.empty()) reply(id, std::uint8_t{0});
}

void TorchStore::wake(const std::string& key, std::size_t clients_max) {
  const auto waiting = waiters_.find(key);
  if (waiting == waiters_.end()) return;
  std::deque<ClientId>& queue = waiting->second;
  for (std::size_t woken = 0; woken < clients_max && !queue.empty(); ++woken) {
    const ClientId id = queue.front();
    queue.pop_front();
    account(0, cost_in_queue(key));
    std::set<std::string>& awaited = clients_[id].awaited_keys;
    awaited.erase(key);
    if (awaited.empty()) reply(id, std::uint8_t{0});
  }
  if (queue.empty()) waiters_.erase(waiting);
}

void TorchStore::cancel_waits(ClientId id) {
  leave_barrier(clients_[id]);
  for (const std::string& key : std::exchange(clients_[id].awaited_keys, {})) {
    account(0, cost_in_queue(key));
    std::erase(waiters_[key], id);
    if (waiters_[key].empty()) waiters_.erase(key);
  }
}

void TorchStore::forget(ClientId id) {
  cancel_waits(id);
  account(0, clients_[id].request_bytes);
  clients_.erase(id);
}

void TorchStore::account(std::size_t added, std::size_t removed) {
  if (held_bytes_ + added - removed > held_bytes_max) {
    throw ProtocolError("the store is full, at its limit of " + format_bytes(held_bytes_max));
  }
  held_bytes_ += added - removed;
}

void TorchStore::reply_text(ClientId id, std::string_view text) const {
  reply(id, std::uint64_t{text.size()});
  send_(id, text);
}

}  // namespace trun
