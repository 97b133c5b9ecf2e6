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
  using Choose = std::function<std::optional<WorkerIndex>(std::optional<HostIndex>)>;

  explicit Backlog(std::vector<HostIndex> host_of_worker);

  /// Whether a worker is left that may run it.
  [[nodiscard]] bool can_run(const Task& task) const { return site(task.pin).workers > 0; }
  [[nodiscard]] bool has_workers() const { return anywhere_.workers > 0; }
  [[nodiscard]] bool has_room_for(const std::string& key) const;
  void add(Task task);

  void place_keys(const Choose& choose);
  [[nodiscard]] bool has_new_keys() const;
  [[nodiscard]] std::size_t keys_on(WorkerIndex worker) const { return seats_[worker].keys; }
  [[nodiscard]] std::size_t queued_on(WorkerIndex worker) const {
    return seats_[worker].tasks.size();
  }

  /// The oldest task that the worker may run, or null.
  [[nodiscard]] const Task* peek(WorkerIndex worker);
  [[nodiscard]] Task take(WorkerIndex worker);

  /// The worker is gone for good. Follow it with take_all, and add again what can still run.
  void retire(WorkerIndex worker);
  [[nodiscard]] std::vector<Task> take_all();

 private:
  using Queue = std::deque<Task>;
  struct Key {
    std::optional<WorkerIndex> worker;
    std::optional<HostIndex> host;  ///< The worker's, or the one to look for a worker on.
    std::vector<Task> waiting;      ///< While it has no worker.
  };
  /// One host, or all of them.
  struct Site {
    std::size_t workers = 0;
    Queue tasks;  ///< Without keys.
    std::deque<Key*> new_keys;
  };
  struct Seat {
    HostIndex host = 0;
    bool retired = false;
    std::size_t keys = 0;
    Queue tasks{};
  };

  [[nodiscard]] const Site& site(std::optional<HostIndex> host) const {
    return host ? hosts_[*host] : anywhere_;
  }
  [[nodiscard]] Site& site(std::optional<HostIndex> host) {
    return host ? hosts_[*host] : anywhere_;
  }
  [[nodiscard]] Key& key_of(const Task& task);
  [[nodiscard]] Queue* oldest_queue(WorkerIndex worker);
  void place_keys_of(std::optional<HostIndex> host, const Choose& choose);

  std::vector<Seat> seats_;
  std::vector<Site> hosts_;
  Site anywhere_;
  std::unordered_map<std::string, Key> keys_;
  /// For tasks that are pinned away from their key's host: the key has a second home there.
  std::map<std::pair<HostIndex, std::string>, Key> second_homes_;
};

}  // namespace trun::pool
