#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <random>
#include <utility>

#include "orchestrator/job/events.hpp"

namespace trun::sim {

enum class Fault : std::uint8_t {
  none,
  exit,
  slow_exit,
  kill,
  hang,
  crash,
  long_cut,
  short_cut,
  suspend,
  interrupt
};

/// What the simulated launcher and hosts share: the time, the dice, and the rules to be kept.
class World {
 public:
  explicit World(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Instant now() const { return now_; }
  /// From 0 to `most`, the same with every standard library.
  [[nodiscard]] std::uint32_t roll(std::size_t most) {
    return static_cast<std::uint32_t>(random_() % (most + 1));
  }
  [[nodiscard]] Duration up_to(Duration most) {
    return Duration(roll(static_cast<std::size_t>(most.count())));
  }

  void at(Instant when, std::function<void()> action) {
    agenda_.emplace(std::max(when, now_), std::move(action));
  }
  void after(Duration delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }
  /// False if nothing is left to happen.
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
  std::uint32_t barriers = 1;                               ///< That each rank is to pass.
  std::map<std::uint32_t, std::size_t> running_by_attempt;  ///< Not counting paused ranks.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> arrived_by_attempt_and_barrier;

 private:
  std::mt19937_64 random_;
  Instant now_;
  std::multimap<Instant, std::function<void()>> agenda_;
};

}  // namespace trun::sim
