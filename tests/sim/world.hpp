// What all parts of a simulation share: the time, the dice, and the rules that must be kept.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "tests/sim/simulated_disk.hpp"

namespace trun::sim {

using Deed = std::function<void()>;

/// What the simulated program does.
struct Program {
  std::uint32_t steps = 1;         ///< Each rank works, prints and meets the others this often.
  std::size_t bytes_per_step = 0;  ///< Each rank prints this much in a step.
  /// Before its first step, each rank joins the others once with each of these, as a Worker does.
  std::vector<std::string> join_payloads{};
};

class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Instant now() const { return now_; }
  /// Returns a number from 0 to `most`, which is the same with every standard library.
  [[nodiscard]] std::uint32_t roll(std::size_t most) {
    return static_cast<std::uint32_t>(random_() % (most + 1));
  }
  [[nodiscard]] bool one_in(std::size_t count) { return roll(count - 1) == 0; }
  [[nodiscard]] Duration up_to(Duration most) {
    return Duration(roll(static_cast<std::size_t>(most.count())));
  }

  void at(Instant when, Deed deed) { agenda_.emplace(std::max(when, now_), std::move(deed)); }
  void after(Duration delay, Deed deed) { at(now_ + delay, std::move(deed)); }
  /// Returns false if nothing is left to happen.
  bool advance() {
    if (agenda_.empty()) return false;
    const auto next = agenda_.extract(agenda_.begin());
    now_ = next.key();
    next.mapped()();
    return true;
  }

  void require(bool condition, const char* rule) {
    if (!condition && broken_rule.empty()) broken_rule = rule;
  }

  std::string broken_rule;
  Program program;
  bool has_job_started = false;  ///< The launcher has said that the latest attempt runs.
  std::map<std::uint32_t, std::size_t> running_by_attempt;  ///< Stopped ranks do not count.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> arrived_by_attempt_and_step;
  std::size_t bytes_printed = 0;
  std::map<HostIndex, SimulatedDisk> disks;  ///< Only a job with checkpoints has any.
  std::map<std::uint32_t, std::size_t> shards_by_save;
  std::map<std::uint32_t, std::uint32_t> saves_by_generation;
  int copies_due = 1;
  std::function<bool()> have_ranks_succeeded;

 private:
  std::mt19937_64 random_;
  Instant now_ = Instant(1000s);
  std::multimap<Instant, Deed> agenda_;
};

/// One of trun's own processes. What happens to it while it is frozen waits for it, in order.
class Process {
 public:
  explicit Process(World& world) : world_(world) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  void at(Instant when, Deed deed) {
    world_.at(when, [this, deed = std::move(deed)] {
      inbox_.push_back(deed);
      work();
    });
  }
  void after(Duration delay, Deed deed) { at(world_.now() + delay, std::move(deed)); }

  /// Keeps one wake-up pending, at the earliest time that was asked for.
  void wake_at(Instant when, const Deed& deed) {
    if (when >= wake_at_) return;
    wake_at_ = when;
    at(when, [this, when, deed] {
      if (wake_at_ != when) return;
      wake_at_ = Instant::max();
      deed();
    });
  }

  void freeze(Duration time) {
    frozen_until_ = std::max(frozen_until_, world_.now() + time);
    world_.at(frozen_until_, [this] { work(); });
  }
  void kill() { is_alive_ = false; }
  [[nodiscard]] bool is_alive() const { return is_alive_; }
  [[nodiscard]] bool is_frozen() const { return world_.now() < frozen_until_; }

 private:
  void work() {
    while (!inbox_.empty() && !is_frozen()) {
      const Deed deed = std::move(inbox_.front());
      inbox_.pop_front();
      if (is_alive_) deed();
    }
  }

  World& world_;
  std::deque<Deed> inbox_;
  Instant frozen_until_;
  Instant wake_at_ = Instant::max();
  bool is_alive_ = true;
};

}  // namespace trun::sim
