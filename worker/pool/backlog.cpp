#include "worker/pool/backlog.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace trun::pool {
namespace {

/// Tasks that come back belong near the front, and new ones at the end, so both are cheap.
void insert_by_id(auto& queue, Task task) {
  const bool is_newest = queue.empty() || queue.back().id < task.id;
  const auto place =
      is_newest ? queue.end() : std::ranges::upper_bound(queue, task.id, {}, &Task::id);
  queue.insert(place, std::move(task));
}

}  // namespace

Backlog::Backlog(std::vector<HostId> host_of_worker)
    : hosts_(*std::ranges::max_element(host_of_worker) + 1) {
  for (const HostId host : host_of_worker) {
    worker_queues_.push_back({.host = host});
    ++hosts_[host].workers;
  }
  anywhere_.workers = worker_queues_.size();
}

bool Backlog::has_room_for(const std::string& key) const {
  return keys_.size() + second_homes_.size() < keys_max || keys_.contains(key);
}

Backlog::Key& Backlog::key_of(const Task& task) {
  Key* key = &keys_[*task.key];
  if (key->host && hosts_[*key->host].workers == 0 && key->waiting.empty()) *key = {};
  const bool is_free = !key->host && key->waiting.empty();
  if (task.pin && !is_free && key->host != task.pin) key = &second_homes_[{*task.pin, *task.key}];
  if (task.pin) key->host = task.pin;
  if (key->worker && worker_queues_[*key->worker].retired) key->worker.reset();
  return *key;
}

void Backlog::add(Task task) {
  TRUN_ASSERT(can_run(task));
  if (!task.key) {
    Queue& queue = queue_of(task.pin).tasks;
    insert_by_id(queue, std::move(task));
    return;
  }
  Key& key = key_of(task);
  if (key.worker) {
    insert_by_id(worker_queues_[*key.worker].tasks, std::move(task));
    return;
  }
  if (key.waiting.empty()) queue_of(key.host).new_keys.push_back(&key);
  insert_by_id(key.waiting, std::move(task));
}

void Backlog::place_keys(const Choose& choose) {
  for (HostId host{}; host < hosts_.size(); ++host) place_keys_of(host, choose);
  place_keys_of(std::nullopt, choose);
}

void Backlog::place_keys_of(std::optional<HostId> host, const Choose& choose) {
  for (std::deque<Key*>& keys = queue_of(host).new_keys; !keys.empty(); keys.pop_front()) {
    Key& key = *keys.front();
    key.worker = choose(host);
    if (!key.worker) return;
    WorkerQueue& worker_queue = worker_queues_[*key.worker];
    key.host = worker_queue.host;
    ++worker_queue.keys;
    for (Task& task : std::exchange(key.waiting, {}))
      insert_by_id(worker_queue.tasks, std::move(task));
  }
}

bool Backlog::has_new_keys() const {
  const auto has_some = [](const HostQueue& each) { return !each.new_keys.empty(); };
  return has_some(anywhere_) || std::ranges::any_of(hosts_, has_some);
}

Backlog::Queue* Backlog::oldest_queue(WorkerIndex worker) {
  WorkerQueue& worker_queue = worker_queues_[worker];
  Queue* oldest = nullptr;
  for (Queue* queue : {&worker_queue.tasks, &hosts_[worker_queue.host].tasks, &anywhere_.tasks}) {
    if (queue->empty()) continue;
    if (oldest == nullptr || queue->front().id < oldest->front().id) oldest = queue;
  }
  return oldest;
}

const Task* Backlog::peek(WorkerIndex worker) {
  const Queue* queue = oldest_queue(worker);
  return queue == nullptr ? nullptr : &queue->front();
}

Task Backlog::take(WorkerIndex worker) {
  Queue& queue = *oldest_queue(worker);
  Task task = std::move(queue.front());
  queue.pop_front();
  return task;
}

void Backlog::retire(WorkerIndex worker) {
  WorkerQueue& worker_queue = worker_queues_[worker];
  TRUN_ASSERT(!worker_queue.retired);
  worker_queue.retired = true;
  --hosts_[worker_queue.host].workers;
  --anywhere_.workers;
}

std::vector<Task> Backlog::take_all() {
  std::vector<Task> all;
  const auto drain = [&all](auto& tasks) {
    std::ranges::move(tasks, std::back_inserter(all));
    tasks.clear();
  };
  const auto drain_host = [&drain](HostQueue& each) {
    drain(each.tasks);
    for (Key* key : std::exchange(each.new_keys, {})) drain(key->waiting);
  };
  for (WorkerQueue& worker_queue : worker_queues_) drain(worker_queue.tasks);
  for (HostQueue& host : hosts_) drain_host(host);
  drain_host(anywhere_);
  std::ranges::sort(all, {}, &Task::id);
  return all;
}

}  // namespace trun::pool
