#include "orchestrator/output/writer.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "orchestrator/output/log_files.hpp"

namespace trun {
namespace {

constexpr std::size_t write_bytes = std::size_t{64} * 1024;

struct Item {
  HostIndex host{};
  std::optional<Output> output{};
  WallTime received = 0;
  std::function<void(LineAssembler&)> step{};
  std::function<void()> done{};
  std::optional<std::pair<LogPlace, LogPlace>> log_places{};
};

}  // namespace

class Writer::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(int descriptor, Hooks hooks) : descriptor_(descriptor), hooks_(std::move(hooks)) {}

  void push(Item item) {
    {
      const std::scoped_lock lock(mutex_);
      queue_.push_back(std::move(item));
    }
    // It is detached, because nothing can interrupt its write to a reader that has stopped reading.
    if (!started_) std::thread(&Shared::run, shared_from_this()).detach();
    started_ = true;
    wake_.notify_one();
  }

  void close() {
    // By the system clock, since ThreadSanitizer does not see a lock that the steady clock times.
    const auto deadline = std::chrono::system_clock::now() + 1s;
    if (const std::unique_lock lock(logs_mutex_, deadline); lock) take_and_save();
    {
      const std::scoped_lock lock(mutex_);
      closed_ = true;
    }
    wake_.notify_one();
  }

  [[nodiscard]] std::uint64_t progress() const { return progress_; }

 private:
  void run() {
    while (wait_for_work()) {
      std::unique_lock lock(logs_mutex_);
      const std::vector<Item> batch = take_and_save();
      lock.unlock();
      write_batch(batch);
    }
  }

  bool wait_for_work() {
    const auto due = lines_.next_due();
    const auto ready = [this] { return closed_ || !queue_.empty(); };
    std::unique_lock lock(mutex_);
    due ? void(wake_.wait_until(lock, *due, ready)) : wake_.wait(lock, ready);
    return !closed_;
  }

  /// The caller holds `logs_mutex_`, which keeps the logs in order.
  std::vector<Item> take_and_save() {
    std::vector<Item> batch;
    {
      const std::scoped_lock lock(mutex_);
      batch.swap(queue_);
    }
    for (const Item& item : batch) {
      if (item.log_places) {
        logs_ = {LogFiles(item.log_places->first), LogFiles(item.log_places->second)};
      }
      if (!item.output) continue;
      for (LogFiles& files : logs_) {
        if (const auto failure = files.append(*item.output, item.received))
          hooks_.on_log_failure(*failure);
      }
    }
    return batch;
  }

  void write_batch(const std::vector<Item>& batch) {
    std::map<std::pair<HostIndex, Stream>, std::uint32_t> costs;
    for (const Item& item : batch) {
      if (item.output) {
        lines_.add(*item.output, Clock::now());
        costs[{item.host, item.output->stream}] += credit_cost(*item.output);
      }
      if (item.step) item.step(lines_);
      if (item.done || lines_.bytes_ready() >= write_bytes) write_shown();
      if (item.done) item.done();
    }
    // The rest of a line may be in the queue, held up by a slow write and not by its rank.
    if (is_idle()) lines_.show_due(Clock::now());
    write_shown();
    for (const auto& [key, cost] : costs) hooks_.on_written(key.first, {key.second, cost});
  }

  bool is_idle() {
    const std::scoped_lock lock(mutex_);
    return queue_.empty();
  }

  void write_shown() {
    std::string& shown = lines_.shown();
    for (std::string_view rest = shown; !rest.empty() && !broken_; ++progress_) {
      const std::string_view piece = rest.substr(0, 2 * write_bytes);
      broken_ = !write_all(descriptor_, piece);
      if (broken_) hooks_.on_write_failure(errno);
      rest.remove_prefix(piece.size());
    }
    shown.clear();
  }

  int descriptor_;
  Hooks hooks_;
  bool started_ = false;  ///< Only the owner's thread uses it.
  std::atomic<std::uint64_t> progress_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Item> queue_;
  bool closed_ = false;

  std::timed_mutex logs_mutex_;
  std::array<LogFiles, 2> logs_{LogFiles(), LogFiles()};

  // The thread's own.
  LineAssembler lines_;
  bool broken_ = false;
};

Writer::Writer(int descriptor, Hooks hooks)
    : shared_(std::make_shared<Shared>(descriptor, std::move(hooks))) {}

Writer::~Writer() { shared_->close(); }

void Writer::save_in(LogPlace logs, LogPlace copies) {
  shared_->push({.log_places = {{std::move(logs), std::move(copies)}}});
}

void Writer::print(HostIndex host, Output output) {
  shared_->push({.host = host, .output = std::move(output), .received = wall_time()});
}

void Writer::edit(std::function<void(LineAssembler&)> step) {
  shared_->push({.step = std::move(step)});
}

void Writer::when_written(std::function<void()> done) { shared_->push({.done = std::move(done)}); }

std::uint64_t Writer::progress() const { return shared_->progress(); }

}  // namespace trun
