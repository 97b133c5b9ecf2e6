// The queues of a pool's tasks.
#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "worker/pool/task.hpp"

namespace trun::pool {

/// The driver remembers each key for the life of the pool, in about 150 bytes.
inline constexpr std::size_t keys_max = 10'000'000;

/// The tasks that wait for a worker, and the worker that each key belongs to.
/// Tasks with equal keys and pins come out in the order of their ids.
class Backlog {
 public:
  /// Picks the worker for a new key, on a given host or on any; or nothing, to make it wait.
  using Choose = std::function<std::optional<WorkerIndex>(std::optional<HostId>)>;

  explicit Backlog(std::vector<HostId> host_of_worker);

  /// Tells whether a worker is left that may run the task.
  [[nodiscard]] bool can_run(const Task& task) const { return queue_of(task.pin).workers > 0; }
  [[nodiscard]] bool has_workers() const { return anywhere_.workers > 0; }
  [[nodiscard]] bool has_room_for(const std::string& key) const;
  void add(Task task);

  void place_keys(const Choose& choose);
  [[nodiscard]] bool has_new_keys() const;
  [[nodiscard]] std::size_t keys_on(WorkerIndex worker) const {
    return worker_queues_[worker].keys;
  }
  [[nodiscard]] std::size_t queued_on(WorkerIndex worker) const {
    return worker_queues_[worker].tasks.size();
  }

  /// Returns the oldest task that the worker may run, or null.
  [[nodiscard]] const Task* peek(WorkerIndex worker);
  [[nodiscard]] Task take(WorkerIndex worker);

  /// The worker is gone for good. Follow it with take_all, and add again what can still run.
  void retire(WorkerIndex worker);
  [[nodiscard]] std::vector<Task> take_all();

 private:
  using Queue = std::deque<Task>;
  struct Key {
    std::optional<WorkerIndex> worker;
    /// This is the worker's host, or the one on which to look for a worker.
    std::optional<HostId> host;
    std::vector<Task> waiting;  ///< Tasks wait here while the key has no worker.
  };
  /// The waiting work of one host, or the work that may run on any host.
  struct HostQueue {
    std::size_t workers = 0;
    Queue tasks;  ///< These tasks have no key.
    std::deque<Key*> new_keys;
  };
  struct WorkerQueue {
    HostId host{};
    bool retired = false;
    std::size_t keys = 0;
    Queue tasks{};
  };

  [[nodiscard]] const HostQueue& queue_of(std::optional<HostId> host) const {
    return host ? hosts_[*host] : anywhere_;
  }
  [[nodiscard]] HostQueue& queue_of(std::optional<HostId> host) {
    return host ? hosts_[*host] : anywhere_;
  }
  [[nodiscard]] Key& key_of(const Task& task);
  [[nodiscard]] Queue* oldest_queue(WorkerIndex worker);
  void place_keys_of(std::optional<HostId> host, const Choose& choose);

  std::vector<WorkerQueue> worker_queues_;
  std::vector<HostQueue> hosts_;
  HostQueue anywhere_;
  std::unordered_map<std::string, Key> keys_;
  /// A key gets a second worker for its tasks that are pinned to another host than its first
  /// worker's.
  std::map<std::pair<HostId, std::string>, Key> second_homes_;
};

}  // namespace trun::pool
