#include "worker/pool/shared_relay.hpp"

#include <algorithm>

namespace trun::pool {
namespace {

// A smaller value reaches each worker sooner than word of its place would.
constexpr std::size_t relayed_bytes_min = std::size_t{256} << 10;

}  // namespace

std::vector<Send> SharedRelay::route(const Send& order) {
  const auto* shared = std::get_if<SharedValue>(&order.message);
  const std::string& host = hosts_[order.worker];
  if (shared == nullptr || !order.body || order.body->size() < relayed_bytes_min ||
      std::ranges::count(hosts_, host) == 1) {
    return {order};
  }
  std::erase_if(copies_, [](const auto& entry) { return entry.second.value.expired(); });
  Copy& copy = copies_[{shared->call, host}];
  copy.value = order.body;
  copy.waiting.insert(order.worker);
  std::vector sends{Send{order.worker, SharedAwaited{shared->call}}};
  std::ranges::move(serve(shared->call, copy), std::back_inserter(sends));
  return sends;
}

std::vector<Send> SharedRelay::hear(WorkerIndex worker, const SharedHeld& held) {
  const auto found = copies_.find({held.call, hosts_[worker]});
  if (found == copies_.end()) return {};
  found->second.receiver.reset();
  found->second.place = held.place;
  return serve(held.call, found->second);
}

std::vector<Send> SharedRelay::hear(WorkerIndex worker, const SharedWanted& wanted) {
  const auto found = copies_.find({wanted.call, hosts_[worker]});
  const SharedBytes value = found == copies_.end() ? nullptr : found->second.value.lock();
  if (!value) return {};
  return {Send{worker, SharedAnswer{wanted.call}, value}};
}

std::vector<Send> SharedRelay::lose(WorkerIndex worker) {
  std::vector<Send> sends;
  for (auto& [key, copy] : copies_) {
    copy.waiting.erase(worker);
    if (copy.receiver != worker) continue;
    copy.receiver.reset();
    std::ranges::move(serve(key.first, copy), std::back_inserter(sends));
  }
  return sends;
}

std::vector<Send> SharedRelay::serve(CallId call, Copy& copy) {
  std::vector<Send> sends;
  if (copy.place) {
    for (const WorkerIndex worker : std::exchange(copy.waiting, {})) {
      const Send answer{worker, SharedAnswer{call, copy.place}};
      sends.push_back(answer);
    }
  } else if (SharedBytes value = copy.value.lock();
             value && !copy.receiver && !copy.waiting.empty()) {
    copy.receiver = copy.waiting.extract(copy.waiting.begin()).value();
    sends = {Send{*copy.receiver, SharedAnswer{call}, std::move(value)}};
  }
  return sends;
}

}  // namespace trun::pool
