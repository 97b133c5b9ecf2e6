// Shuffles in the background.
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
  Pipeline(Peers& peers, const Readings& readings, const LoaderSettings& settings,
           DataLocation location, const worker::Roster& roster);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  void begin(const DataSet& data, const Bookmark& start);
  void leave();
  /// Has the threads of all ranks count the current data set's records. Returns nothing if they
  /// have not finished in time. Throws Error for bad data, or what ended the thread.
  [[nodiscard]] std::optional<std::uint64_t> count(Duration patience);

  /// Returns null if no share is ready in time. Throws what ended the thread, once its shares are
  /// used up.
  [[nodiscard]] std::unique_ptr<Share> take(Duration patience);
  void give_back(std::unique_ptr<Share> share);

  /// Returns the rank that the thread last waited for.
  [[nodiscard]] Rank awaited() const { return awaited_; }

 private:
  struct PipelineRequest {
    enum class Kind : std::uint8_t {
      more,     ///< The caller wants more of the running epoch.
      nothing,  ///< The caller has left the epoch, or has all of it.
      begin,
      count,
    };
    Kind kind = Kind::nothing;
    Bookmark start{};
    std::uint64_t data_digest = 0;
    TRUN_FIELDS(kind, start, start.shard_places, data_digest)

    bool operator==(const PipelineRequest&) const = default;
  };
  struct Stopped {};

  void run();
  void check_stop() const;
  [[nodiscard]] PipelineRequest await_request();
  void serve_requests(const std::vector<PipelineRequest>& requests);
  void begin_epoch(const std::vector<PipelineRequest>& requests);
  void look_ahead();
  void count_for_callers();
  [[nodiscard]] ReadContext context_for(const DataSet& data) const {
    return {peers_, data, settings_, location_};
  }
  [[nodiscard]] std::unique_ptr<Share> spare_share();
  void deliver(std::unique_ptr<Share> share);
  void stop_wanting();

  Peers& peers_;
  const Readings& readings_;
  const LoaderSettings& settings_;
  const worker::Roster& roster_;
  DataLocation location_;
  PagePool pages_;
  std::atomic<bool> stopping_ = false;
  std::atomic<Rank> awaited_;

  // Only the thread uses these.
  std::unique_ptr<Shuffler> shuffler_;
  bool may_look_ahead_ = false;
  std::unique_ptr<Shuffler> next_shuffler_;  ///< This is in the next epoch, after its first round.
  std::unique_ptr<Share> next_share_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<PipelineRequest> begins_;  ///< The ranks have yet to agree on these.
  bool is_wanted_ = false;              ///< The caller still wants the epoch that it began last.
  bool is_lent_ = false;
  std::deque<std::unique_ptr<Share>> ready_;
  std::vector<std::unique_ptr<Share>> spare_;
  bool wants_count_ = false;
  std::optional<std::uint64_t> records_;
  std::optional<Error> count_error_;
  std::exception_ptr failure_;

  std::thread thread_;
};

}  // namespace trun::loader
