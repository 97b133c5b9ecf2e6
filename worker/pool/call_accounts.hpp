// Keeps track of each `map` and `imap` call of a pool.
#pragma once

#include <deque>
#include <map>

#include "transport/protocol/rank_messages.hpp"
#include "worker/pool/task.hpp"

namespace trun::pool {

struct CallOptions {
  SharedBytes shared = share("");
  std::optional<std::uint64_t> total{};  ///< The progress bar shows this.
  bool eager = false;  ///< The caller keeps every result anyway, so its input is read far ahead.
};

/// What the maker of a call is to do next.
enum class Step : std::uint8_t { wait, submit, take, finish };

/// The accounts of the open calls. It bounds the driver's memory by rationing their input.
class CallAccounts {
 public:
  explicit CallAccounts(std::size_t workers) : workers_(workers) {}

  [[nodiscard]] CallId begin(CallOptions options);
  /// Gives the task its id and index.
  void enter(Task& task);
  void end_input(CallId id);
  /// Does nothing for a task of a closed call.
  void settle(const Task& task, TaskOutcome outcome);
  void close(CallId id);

  /// `capacity` is how many tasks the workers would hold at once. With `has_input` false, the
  /// caller has nothing to submit just now.
  [[nodiscard]] Step step(CallId id, std::size_t capacity, bool has_input) const;
  [[nodiscard]] TaskOutcome take(CallId id);

  [[nodiscard]] bool is_open(CallId id) const { return calls_.contains(id); }
  [[nodiscard]] const SharedBytes& shared(CallId id) const { return calls_.at(id).options.shared; }
  /// Tells whether so many results wait to be taken that making more would only fill memory.
  [[nodiscard]] bool is_full() const;
  /// Fills in every count but `running`.
  [[nodiscard]] PoolCounts counts() const;

 private:
  struct Account {
    CallOptions options;
    std::uint64_t submitted = 0;
    std::uint64_t unsettled = 0;
    std::size_t payload_bytes = 0;  ///< This covers the tasks that have no outcome yet.
    std::deque<TaskOutcome> outcomes{};
    bool input_ended = false;
    bool took_last = false;
  };

  [[nodiscard]] bool has_room(const Account& call, std::size_t capacity) const;

  std::size_t workers_;
  std::map<CallId, Account> calls_;
  CallId last_call_ = 0;
  TaskId last_task_ = 0;
  std::size_t result_bytes_ = 0;
  std::uint64_t succeeded_ = 0;
  std::uint64_t failed_ = 0;
};

}  // namespace trun::pool
