#pragma once

#include <functional>
#include <map>
#include <memory>

#include "tests/sim/world.hpp"

namespace trun::sim {

/// One connection's agent and its ranks, which work, meet in barriers and exit.
class SimulatedAgent : public std::enable_shared_from_this<SimulatedAgent> {
 public:
  SimulatedAgent(World& world, std::function<void(FromAgent)> send, std::function<void()> hang_up)
      : world_(world), send_(std::move(send)), hang_up_(std::move(hang_up)) {}

  void receive(const ToAgent& message);
  void lose_launcher();
  /// With no word to anyone.
  void crash();

  /// These do nothing to a rank that is not running.
  void exit(Rank rank, int wait_status, const std::string& last_words, int signal_sent = 0);
  void hang(Rank rank);

 private:
  struct Process {
    std::uint32_t passed = 0;
    std::uint64_t serial = 0;
    bool hangs = false;
  };

  /// Dropped if the agent or the attempt has ended by then, and put off while it is paused.
  void later(Duration delay, const std::function<void()>& action);
  void answer(const Survey& survey);
  void start(const Start& start);
  void work(Rank rank);
  void release(const Release& release);
  void stop(Duration grace);
  void beat();
  void renew(Instant sent);
  void set_paused(bool paused);
  void leave_if_done();

  World& world_;
  std::function<void(FromAgent)> send_;
  std::function<void()> hang_up_;
  Survey survey_;
  std::uint32_t attempt_ = 0;
  std::size_t world_size_ = 0;
  std::map<Rank, Process> ranks_;
  std::uint64_t serial_ = 0;
  Instant lease_end_;
  Instant resumes_from_ = Instant::max();
  bool paused_ = false;
  bool busy_ = false;
  bool dismissed_ = false;
  bool dead_ = false;
};

}  // namespace trun::sim
