#include "worker/loader/pipeline.hpp"

#include <pthread.h>

#include "base/quiet_thread.hpp"
#include "base/text.hpp"
#include "worker/loader/counting.hpp"

namespace trun::loader {
namespace {

// The caller uses one share while the thread fills the next.
constexpr std::size_t shares_max = 2;

std::string describe(const Bookmark& start) {
  if (start.round == 0 && start.offset == 0) return formatted("begins epoch {}", start.epoch);
  return formatted("resumes epoch {} at record {} of round {}", start.epoch, start.offset,
                   start.round);
}

}  // namespace

Pipeline::Pipeline(Peers& peers, const Readings& readings, const LoaderSettings& settings,
                   DataLocation location, const worker::Roster& roster)
    : peers_(peers),
      readings_(readings),
      settings_(settings),
      roster_(roster),
      location_(std::move(location)),
      awaited_(peers.rank()) {
  location_.before_read = [this] {
    awaited_.store(peers_.rank(), std::memory_order_relaxed);
    check_stop();
  };
  peers.on_waiting([this](Rank peer) {
    awaited_ = peer;
    check_stop();
  });
  thread_ = start_quiet_thread([this] { run(); });
}

Pipeline::~Pipeline() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Pipeline::begin(const DataSet& data, const Bookmark& start) {
  const std::scoped_lock lock(mutex_);
  stop_wanting();
  begins_.push_back({PipelineRequest::Kind::begin, start, data.digest()});
  is_wanted_ = true;
}

void Pipeline::leave() {
  const std::scoped_lock lock(mutex_);
  stop_wanting();
}

std::optional<std::uint64_t> Pipeline::count(Duration patience) {
  std::unique_lock lock(mutex_);
  const auto is_answered = [this] { return records_ || count_error_ || failure_; };
  wants_count_ = !is_answered();
  changed_.notify_all();
  changed_.wait_for(lock, patience, is_answered);
  if (const auto error = std::exchange(count_error_, std::nullopt)) throw Error(*error);
  if (!records_ && failure_) std::rethrow_exception(failure_);
  return records_;
}

void Pipeline::stop_wanting() {
  is_wanted_ = false;
  for (auto& share : ready_) spare_.push_back(std::move(share));
  ready_.clear();
  changed_.notify_all();
}

std::unique_ptr<Share> Pipeline::take(Duration patience) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, patience, [this] { return !ready_.empty() || failure_; })) {
    return nullptr;
  }
  if (ready_.empty()) std::rethrow_exception(failure_);
  std::unique_ptr<Share> share = std::move(ready_.front());
  ready_.pop_front();
  is_lent_ = true;
  return share;
}

void Pipeline::give_back(std::unique_ptr<Share> share) {
  if (!share) return;
  const std::scoped_lock lock(mutex_);
  spare_.push_back(std::move(share));
  is_lent_ = false;
  changed_.notify_all();
}

void Pipeline::check_stop() const {
  if (stopping_) throw Stopped{};
}

void Pipeline::run() {
  ::pthread_setname_np(::pthread_self(), "trun-loader");
  const auto fail = [this] {
    peers_.close();  // No other rank must wait for this one.
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  };
  // A `catch (...)` would swallow the unwinding by which Python ends a foreign thread.
  try {
    while (true) {
      std::vector<PipelineRequest> requests;
      for (const std::string& message : peers_.allgather(encode(await_request()))) {
        WireReader(message).get_fields_present(requests.emplace_back());
      }
      serve_requests(requests);
    }
  } catch (const Stopped&) {
    return;
  } catch (const std::exception&) {
    fail();
  }
}

Pipeline::PipelineRequest Pipeline::await_request() {
  for (std::unique_lock lock(mutex_);; changed_.wait(lock)) {
    check_stop();
    if (wants_count_) return {PipelineRequest::Kind::count};
    if (!begins_.empty()) return begins_.front();
    if (ready_.size() + (is_lent_ ? 1 : 0) >= shares_max) continue;
    if (is_wanted_ && shuffler_ && !shuffler_->is_over()) return {PipelineRequest::Kind::more};
    if (may_look_ahead_) return {PipelineRequest::Kind::nothing};
  }
}

void Pipeline::serve_requests(const std::vector<PipelineRequest>& requests) {
  const auto ranks_with = [&requests](PipelineRequest::Kind kind) {
    return static_cast<std::size_t>(std::ranges::count(requests, kind, &PipelineRequest::kind));
  };
  if (ranks_with(PipelineRequest::Kind::count) > 0) {
    count_for_callers();
    return;
  }
  if (ranks_with(PipelineRequest::Kind::more) > 0) {
    std::unique_ptr<Share> share = spare_share();
    shuffler_->advance(*share);
    deliver(std::move(share));
    return;
  }
  may_look_ahead_ = false;
  if (ranks_with(PipelineRequest::Kind::nothing) == requests.size()) look_ahead();
  if (ranks_with(PipelineRequest::Kind::begin) == requests.size()) begin_epoch(requests);
}

void Pipeline::count_for_callers() {
  std::optional<std::uint64_t> records;
  std::optional<Error> error = catch_data_error(
      peers_.rank(), [&] { records = count_records(context_for(readings_.current.value())); });
  const std::scoped_lock lock(mutex_);
  records_ = records;
  if (std::exchange(wants_count_, false)) count_error_ = std::move(error);
  changed_.notify_all();
}

void Pipeline::look_ahead() {
  next_shuffler_ =
      std::make_unique<Shuffler>(context_for(shuffler_->data()), Bookmark{shuffler_->epoch() + 1});
  shuffler_.reset();  // No rank wants more of it, and it may hold open files and their records.
  next_share_ = spare_share();
  next_shuffler_->advance(*next_share_);
}

void Pipeline::begin_epoch(const std::vector<PipelineRequest>& requests) {
  const Bookmark start = requests.front().start;
  const auto other =
      std::ranges::find_if(requests, [&](auto& request) { return request != requests.front(); });
  const DataSet& data = *readings_.find(requests[peers_.rank()].data_digest);
  std::unique_ptr<Shuffler> foreseen = std::move(next_shuffler_);
  // An error that was met ahead of time may have been mended since.
  const bool was_foreseen = foreseen && other == requests.end() && !next_share_->span.error &&
                            start == Bookmark{foreseen->epoch()} && &foreseen->data() == &data;
  {
    const std::scoped_lock lock(mutex_);
    begins_.pop_front();
    if (next_share_ && !was_foreseen) spare_.push_back(std::move(next_share_));
  }
  if (other != requests.end()) {
    const auto rank = static_cast<Rank>(other - requests.begin());
    std::unique_ptr<Share> share = spare_share();
    share->span = {.error = Error(ErrorCode::mismatch,
                                  formatted("ranks disagree: {} {}, but {} {}; give every rank "
                                            "the same epoch and the same state",
                                            roster_.who(Rank{0}), describe(start),
                                            roster_.who(rank), describe(other->start)),
                                  {}, {rank})};
    shuffler_.reset();
    deliver(std::move(share));
    return;
  }
  may_look_ahead_ = true;
  shuffler_ =
      was_foreseen ? std::move(foreseen) : std::make_unique<Shuffler>(context_for(data), start);
  if (was_foreseen) deliver(std::move(next_share_));
}

std::unique_ptr<Share> Pipeline::spare_share() {
  const std::scoped_lock lock(mutex_);
  if (spare_.empty()) return std::make_unique<Share>(pages_);
  std::unique_ptr<Share> share = std::move(spare_.back());
  spare_.pop_back();
  return share;
}

void Pipeline::deliver(std::unique_ptr<Share> share) {
  const std::scoped_lock lock(mutex_);
  if (is_wanted_ && begins_.empty()) {
    ready_.push_back(std::move(share));
    changed_.notify_all();
  } else {
    spare_.push_back(std::move(share));
  }
}

}  // namespace trun::loader
