#include "worker/loader/pipeline.hpp"

#include <pthread.h>

#include "transport/text.hpp"
#include "worker/core/quiet_thread.hpp"

namespace trun::loader {
namespace {

// The one that the caller is using, and the next.
constexpr std::size_t shares_max = 2;

std::string describe(const Bookmark& start) {
  if (start.round == 0 && start.offset == 0) return formatted("begins epoch {}", start.epoch);
  return formatted("resumes epoch {} at record {} of round {}", start.epoch, start.offset,
                   start.round);
}

}  // namespace

Pipeline::Pipeline(Peers& peers, const DataSet& data, const Settings& settings, Place place,
                   const worker::Roster& roster)
    : peers_(peers),
      roster_(roster),
      place_(std::move(place)),
      awaited_(peers.rank()),
      shuffler_(peers, data, settings, place_) {
  place_.before_read = [this] {
    awaited_.store(peers_.rank(), std::memory_order_relaxed);
    check_stop();
  };
  peers.on_waiting([this](Rank peer) {
    awaited_ = peer;
    check_stop();
  });
  thread_ = worker::start_quiet_thread([this] { run(); });
}

Pipeline::~Pipeline() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Pipeline::begin(const Bookmark& start) {
  const std::scoped_lock lock(mutex_);
  stop_wanting();
  begins_.push_back(start);
  is_wanted_ = true;
}

void Pipeline::leave() {
  const std::scoped_lock lock(mutex_);
  stop_wanting();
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
    peers_.close();  // So that no other rank waits for this one.
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  };
  // Not `catch (...)`, which would swallow the unwinding by which Python ends a foreign thread.
  try {
    while (true) {
      std::vector<Wish> wishes;
      for (const std::string& message : peers_.allgather(worker::encode(await_wish()))) {
        wishes.push_back(WireReader(message).read<Wish>());
      }
      grant(wishes);
    }
  } catch (const Stopped&) {
    return;
  } catch (const LinkLost&) {
    fail();
  } catch (const std::exception&) {
    fail();
  }
}

Pipeline::Wish Pipeline::await_wish() {
  for (std::unique_lock lock(mutex_);; changed_.wait(lock)) {
    check_stop();
    if (!begins_.empty()) return {Wish::Kind::begin, begins_.front()};
    if (ready_.size() + (is_lent_ ? 1 : 0) >= shares_max) continue;
    if (is_wanted_ && walk_ && !walk_->is_over) return {Wish::Kind::more};
    if (may_look_ahead_) return {Wish::Kind::nothing};
  }
}

void Pipeline::grant(const std::vector<Wish>& wishes) {
  const auto ranks_with = [&wishes](Wish::Kind kind) {
    return static_cast<std::size_t>(std::ranges::count(wishes, kind, &Wish::kind));
  };
  if (ranks_with(Wish::Kind::more) > 0) {
    std::unique_ptr<Share> share = spare_share();
    shuffler_.advance(walk_.value(), *share);
    deliver(std::move(share));
    return;
  }
  may_look_ahead_ = false;
  if (ranks_with(Wish::Kind::nothing) == wishes.size()) look_ahead();
  if (ranks_with(Wish::Kind::begin) == wishes.size()) begin_walk(wishes);
}

void Pipeline::look_ahead() {
  next_walk_ = shuffler_.begin({walk_.value().order.epoch() + 1});
  next_share_ = spare_share();
  shuffler_.advance(*next_walk_, *next_share_);
}

void Pipeline::begin_walk(const std::vector<Wish>& wishes) {
  const Bookmark start = wishes.front().start;
  const auto other = std::ranges::find_if(wishes, [&](auto& wish) { return wish.start != start; });
  std::optional<Walk> foreseen = std::exchange(next_walk_, std::nullopt);
  // A problem that was met ahead of time may have been mended since.
  const bool was_foreseen = foreseen && other == wishes.end() && !next_share_->stretch.problem &&
                            start == Bookmark{foreseen->order.epoch()};
  {
    const std::scoped_lock lock(mutex_);
    begins_.pop_front();
    if (next_share_ && !was_foreseen) spare_.push_back(std::move(next_share_));
  }
  if (other != wishes.end()) {
    const auto rank = static_cast<Rank>(other - wishes.begin());
    std::unique_ptr<Share> share = spare_share();
    share->stretch = {.problem = {TRUN_ERROR_MISMATCH,
                                  formatted("ranks disagree: {} {}, but {} {}; give every rank "
                                            "the same epoch and the same state",
                                            roster_.who(0), describe(start), roster_.who(rank),
                                            describe(other->start)),
                                  {rank}}};
    walk_.reset();
    deliver(std::move(share));
    return;
  }
  may_look_ahead_ = true;
  walk_ = was_foreseen ? std::move(foreseen) : shuffler_.begin(start);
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
