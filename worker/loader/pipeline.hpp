#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "worker/loader/shuffler.hpp"

namespace trun::loader {

/// The thread that keeps a round ready ahead of the caller.
///
/// The threads of all ranks work in lockstep: before each round they tell each other what their
/// callers want, and all draw the same conclusion. No round is ever abandoned half way, so callers
/// may leave an epoch at any time, and each at a time of its own.
class Pipeline {
 public:
  /// The references must outlive this, and `peers` is the thread's from now on.
  Pipeline(Peers& peers, const DataSet& data, const Settings& settings, Place place,
           const worker::Roster& roster);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  void begin(const Bookmark& start);
  void leave();

  /// Null if none is ready in time. Throws what ended the thread, once its shares are used up.
  [[nodiscard]] std::unique_ptr<Share> take(Duration patience);
  void give_back(std::unique_ptr<Share> share);

  /// The rank that the thread last waited for.
  [[nodiscard]] Rank awaited() const { return awaited_; }

 private:
  struct Wish {
    enum class Kind : std::uint8_t {
      more,     ///< Of the running walk.
      nothing,  ///< The caller has left it, or has all of it.
      begin,
    };
    Kind kind = Kind::nothing;
    Bookmark start{};
    TRUN_FIELDS(kind, start)
  };
  struct Stopped {};

  void run();
  void check_stop() const;
  [[nodiscard]] Wish await_wish();
  void grant(const std::vector<Wish>& wishes);
  void begin_walk(const std::vector<Wish>& wishes);
  void look_ahead();
  [[nodiscard]] std::unique_ptr<Share> spare_share();
  void deliver(std::unique_ptr<Share> share);
  void stop_wanting();

  Peers& peers_;
  const worker::Roster& roster_;
  Place place_;
  PagePool pages_;
  std::atomic<bool> stopping_ = false;
  std::atomic<Rank> awaited_;

  // The thread's own.
  Shuffler shuffler_;
  std::optional<Walk> walk_;
  bool may_look_ahead_ = false;
  std::optional<Walk> next_walk_;  ///< The next epoch, after its first round.
  std::unique_ptr<Share> next_share_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Bookmark> begins_;  ///< That the ranks have yet to agree on.
  bool is_wanted_ = false;       ///< The walk that was begun last.
  bool is_lent_ = false;
  std::deque<std::unique_ptr<Share>> ready_;
  std::vector<std::unique_ptr<Share>> spare_;
  std::exception_ptr failure_;

  std::thread thread_;
};

}  // namespace trun::loader
