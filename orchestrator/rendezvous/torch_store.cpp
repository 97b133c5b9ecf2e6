#include "orchestrator/rendezvous/torch_store.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "transport/error.hpp"
#include "transport/text.hpp"

namespace trun {
namespace {

namespace query {
enum : std::uint8_t {
  validate,
  set,
  compare_set,
  get,
  add,
  check,
  wait,
  count_keys,
  delete_key,
  append,
  multi_get,
  multi_set,
  cancel_wait,
  ping,
  queue_push,
  queue_pop,
  queue_length,
  list_keys,
  barrier
};
}  // namespace query

constexpr std::string_view opening("\x00\xce\xf7\x85\x3c", 5);
// The first three are the limits of PyTorch's own server.
constexpr std::uint64_t key_bytes_max = 8192;
constexpr std::uint64_t value_bytes_max = std::uint64_t{8} << 20;
constexpr std::uint64_t keys_max = 131072;
constexpr std::size_t request_bytes_max = std::size_t{256} << 20;
constexpr std::size_t stored_bytes_max = std::size_t{4} << 30;

struct Incomplete {};

}  // namespace

/// Throws Incomplete at the end of the bytes that have come so far.
class TorchStore::Request {
 public:
  explicit Request(std::string_view bytes) : rest(bytes) {}

  template <class Number>
  Number number() {
    Number value{};
    std::memcpy(&value, take(sizeof value).begin(), sizeof value);
    return value;
  }
  std::uint64_t count(std::uint64_t most) {
    const auto value = number<std::uint64_t>();
    if (value > most) throw ProtocolError("a request to the store is past its limits");
    return value;
  }
  std::string key() { return std::string(take(count(key_bytes_max))); }
  std::string_view value() { return take(count(value_bytes_max)); }
  std::vector<std::string> keys() {
    std::vector<std::string> all;
    for (std::uint64_t left = count(keys_max); left > 0; --left) all.push_back(key());
    return all;
  }

  std::string_view rest;

 private:
  std::string_view take(std::size_t size) {
    if (size > rest.size()) throw Incomplete();
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  }
};

void TorchStore::receive(ClientId id, std::string_view bytes) {
  Client& client = clients_[id];
  if (client.unread.size() + bytes.size() > request_bytes_max)
    throw ProtocolError("a request to the store is too long");
  client.unread += bytes;
  if (!client.is_old && client.unread.size() < opening.size()) return;
  if (!client.is_old) client.is_old = !client.unread.starts_with(opening);
  std::string_view unserved = client.unread;
  try {
    for (Request request(unserved); !unserved.empty(); unserved = request.rest) serve(id, request);
    client.unread.clear();
  } catch (const Incomplete&) {
    client.unread.erase(0, client.unread.size() - unserved.size());
  }
}

void TorchStore::serve(ClientId id, Request& request) {
  const auto number = static_cast<std::uint8_t>(request.number<std::uint8_t>() +
                                                (clients_[id].is_old.value() ? 1 : 0));
  switch (number) {
    case query::validate:
      static_cast<void>(request.number<std::uint32_t>());
      return;
    case query::ping:
      return reply(id, request.number<std::uint32_t>());
    case query::cancel_wait:
      cancel_waits(id);
      return reply(id, std::uint8_t{1});
    case query::count_keys:
    case query::list_keys:
      reply(id, std::uint64_t{values_.size()});
      for (auto each = values_.begin(); number == query::list_keys && each != values_.end(); ++each)
        reply_text(id, each->first);
      return;
    case query::check:
    case query::wait:
    case query::multi_get:
    case query::multi_set:
      return serve_several(id, number, request);
    case query::queue_push:
    case query::queue_pop:
    case query::queue_length:
      return serve_queues(id, number, request);
    default:
      if (number > query::barrier)
        throw ProtocolError(formatted("the store has no query {}", number));
      serve_keys(id, number, request);
  }
}

void TorchStore::serve_keys(ClientId id, std::uint8_t number, Request& request) {
  const std::string key = request.key();
  const auto entry = values_.find(key);
  const bool present = entry != values_.end();
  const std::string_view current = present ? std::string_view(entry->second) : "";
  if (number == query::set) set(key, std::string(request.value()));
  if (number == query::get) reply_text(id, current);
  if (number == query::append) {
    const std::string_view more = request.value();
    set(key, std::string(current) + std::string(more));
  } else if (number == query::add) {
    reply(id, add(key, request.number<std::int64_t>()));
    if (key.ends_with("init/")) ++joins_;
  } else if (number == query::compare_set) {
    const std::string_view expected = request.value();
    const std::string_view desired = request.value();
    if (current != expected) return reply_text(id, present ? current : expected);
    reply_text(id, desired);
    set(key, std::string(desired));
  } else if (number == query::delete_key) {
    account(0, present ? key.size() + current.size() : 0);
    reply(id, std::uint64_t{values_.erase(key)});
  } else if (number == query::barrier) {
    barriers_[id] = {key, request.number<std::int64_t>()};
    const std::int64_t arrived = add(key, 1);
    for (auto each = barriers_.begin(); each != barriers_.end();) {
      const bool opens = each->second.key == key && arrived >= each->second.size;
      if (opens) reply(each->first, std::uint8_t{0});
      each = opens ? barriers_.erase(each) : std::next(each);
    }
  }
}

void TorchStore::serve_several(ClientId id, std::uint8_t number, Request& request) {
  if (number == query::multi_set) {
    std::vector<std::pair<std::string, std::string_view>> pairs;
    for (std::uint64_t left = request.count(keys_max); left > 0; --left) {
      std::string key = request.key();
      pairs.emplace_back(std::move(key), request.value());
    }
    for (const auto& [key, value] : pairs) set(key, std::string(value));
    return;
  }
  const std::vector<std::string> keys = request.keys();
  if (number == query::wait) return wait(id, keys);
  if (number == query::check) {
    return reply(
        id, static_cast<std::uint8_t>(
                std::ranges::all_of(keys, [this](const auto& key) { return has(key); }) ? 0 : 1));
  }
  for (const std::string& key : keys)
    reply_text(id, values_.contains(key) ? std::string_view(values_.at(key)) : "");
}

void TorchStore::serve_queues(ClientId id, std::uint8_t number, Request& request) {
  const std::string key = request.key();
  if (number == query::queue_push) {
    const std::string_view value = request.value();
    account(key.size() + value.size(), 0);
    queues_[key].emplace_back(value);
    wake(key, 1);
    return;
  }
  const auto queue = queues_.find(key);
  reply(id, std::uint64_t{queue == queues_.end() ? 0 : queue->second.size()});
  if (number != query::queue_pop || queue == queues_.end()) return;
  reply_text(id, queue->second.front());
  account(0, key.size() + queue->second.front().size());
  queue->second.pop_front();
  if (queue->second.empty()) queues_.erase(queue);
}

void TorchStore::set(const std::string& key, std::string value) {
  account(key.size() + value.size(), values_.contains(key) ? key.size() + values_[key].size() : 0);
  values_[key] = std::move(value);
  wake(key, SIZE_MAX);
}

std::int64_t TorchStore::add(const std::string& key, std::int64_t amount) {
  std::int64_t total = 0;
  if (const auto entry = values_.find(key); entry != values_.end()) {
    const std::string_view text = entry->second;
    if (std::from_chars(text.begin(), text.end(), total).ec != std::errc())
      throw ProtocolError("ADD to a value that is no number");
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
    if (!has(key) && awaited.insert(key).second) waiters_[key].push_back(id);
  }
  if (awaited.empty()) reply(id, std::uint8_t{0});
}

void TorchStore::wake(const std::string& key, std::size_t clients_max) {
  const auto waiting = waiters_.find(key);
  if (waiting == waiters_.end()) return;
  for (std::deque<ClientId>& line = waiting->second; clients_max > 0 && !line.empty();
       --clients_max, line.pop_front()) {
    std::set<std::string>& awaited = clients_[line.front()].awaited_keys;
    awaited.erase(key);
    if (awaited.empty()) reply(line.front(), std::uint8_t{0});
  }
  if (waiting->second.empty()) waiters_.erase(waiting);
}

void TorchStore::cancel_waits(ClientId id) {
  barriers_.erase(id);
  for (const std::string& key : std::exchange(clients_[id].awaited_keys, {})) {
    std::erase(waiters_[key], id);
    if (waiters_[key].empty()) waiters_.erase(key);
  }
}

void TorchStore::forget(ClientId id) {
  cancel_waits(id);
  clients_.erase(id);
}

void TorchStore::account(std::size_t added, std::size_t removed) {
  if (stored_bytes_ + added - removed > stored_bytes_max) throw ProtocolError("the store is full");
  stored_bytes_ += added - removed;
}

void TorchStore::reply_text(ClientId id, std::string_view text) const {
  reply(id, std::uint64_t{text.size()});
  send_(id, text);
}

}  // namespace trun
