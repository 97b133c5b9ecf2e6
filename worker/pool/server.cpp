#include "worker/pool/server.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>

#include "base/quiet_thread.hpp"
#include "base/text.hpp"
#include "transport/io/tcp.hpp"

namespace trun::pool {
namespace {

constexpr Duration long_task = 25ms;
// A refusal means that the driver is still starting, which may take any time. Silence does not.
constexpr Duration silence_max = 20s;
constexpr Duration redial_interval_max = 50ms;

void rest(Duration time) { wait_for(-1, 0, time); }

std::uint32_t own_number(const char* name) {
  return static_cast<std::uint32_t>(number_from_environment(name, 0));
}

}  // namespace

Server::Server() : Server(Address::from_environment(), PoolSettings::from_environment(), true) {}

Server::Server(const Address& address) : Server(address, {}, false) {}

Server::Server(const Address& address, const PoolSettings& settings, bool in_job)
    : endpoint_(address.endpoint),
      hello_{.token = address.token,
             .worker = in_job ? own_number("TRUN_WORKER") : 0,
             .generation = in_job ? own_number("TRUN_WORKER_GENERATION") : 0,
             .shares_memory = true},
      in_job_(in_job),
      recycle_policy_(settings),
      watcher_(start_quiet_thread([this] { watch_long_tasks(); })) {}

Server::~Server() {
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
  }
  closed_.notify_one();
  watcher_.join();
  if (socket_) socket_->hang_up();
}

void Server::dial(Duration patience) {
  if (!dialing_) dialing_ = begin_connect(endpoint_);
  int error = errno;
  if (dialing_) {
    error = wait_for(dialing_.get(), POLLOUT, patience) ? connect_error(dialing_.get()) : EAGAIN;
  }
  // Dialing a local port that nobody listens at can connect a socket to itself.
  if (error == 0 && local_port(dialing_.get()) == endpoint_.port) error = ECONNREFUSED;
  if (error == 0) {
    socket_.emplace(std::move(dialing_)).allow_bodies();
    socket_->send(hello_);
    phase_ = Phase::serving;
    return;
  }
  const Instant now = Clock::now();
  if (error == ECONNREFUSED) last_answer_ = now;
  if (now > last_answer_ + silence_max) {
    throw Error(ErrorCode::system,
                formatted("cannot reach the pool's driver at {}: {}; check the firewall, or choose "
                          "another network with --network",
                          endpoint_.text(), errno_text(error == EAGAIN ? ETIMEDOUT : error)));
  }
  if (error == ECONNREFUSED && !in_job_) phase_ = Phase::dismissed;
  if (error == EAGAIN) return;
  dialing_.reset();
  rest(std::clamp(elapsed(began_dialing_, now) / 8, 1ms, redial_interval_max));
}

void Server::receive() {
  std::vector<Parcel> parcels;
  if (!socket_->receive(parcels)) phase_ = Phase::dismissed;
  try {
    for (Parcel& parcel : parcels) {
      auto message = decode_variant<ToWorker>(parcel.fields);
      if (auto* assignment = std::get_if<Assignment>(&message)) {
        auto shared = shared_.at(assignment->call);
        inbox_.push_back(
            {std::move(*assignment), share(std::move(parcel.body)), std::move(shared)});
      } else if (const auto* given = std::get_if<SharedValue>(&message)) {
        (shared_[given->call] = std::make_shared<SharedCopy>())->keep(std::move(parcel.body));
      } else if (const auto* awaited = std::get_if<SharedAwaited>(&message)) {
        shared_[awaited->call] = std::make_shared<SharedCopy>();
      } else if (const auto* answer = std::get_if<SharedAnswer>(&message)) {
        take(*answer, std::move(parcel.body));
      } else {
        shared_.erase(std::get<Forget>(message).call);
      }
    }
  } catch (const std::exception&) {
    phase_ = Phase::dismissed;
    socket_->hang_up();  // The driver then has this worker replaced.
  }
}

void Server::take(const SharedAnswer& answer, std::string body) {
  const auto found = shared_.find(answer.call);
  if (found == shared_.end()) return;
  if (!answer.place) {
    socket_->send(SharedHeld{answer.call, found->second->publish(std::move(body))});
  } else if (!found->second->open(*answer.place)) {
    socket_->send(SharedWanted{answer.call});
  }
}

bool Server::has_work() {
  while (!inbox_.empty() && !inbox_.front().shared->is_ready()) {
    const Assignment& waiting = inbox_.front().assignment;
    if (shared_.contains(waiting.call)) return false;
    // The call was closed before its shared value came, and nobody wants the result.
    socket_->send(Done{waiting.task, Ending::returned});
    inbox_.pop_front();
  }
  return !inbox_.empty();
}

Server::Turn Server::next(Duration patience) {
  const std::scoped_lock lock(mutex_);
  if (work_) throw UsageError("finish the task before asking for the next");
  // The check is here and not in `finish`, because the caller has now let go of the payload and the
  // result.
  const bool retires = needs_checkup_ && phase_ == Phase::serving && recycle_policy_.is_due();
  needs_checkup_ = false;
  if (retires) {
    socket_->send(Retiring{});
    phase_ = Phase::leaving;
    has_left_ = true;
  }
  if (phase_ == Phase::dialing) {
    dial(patience);
  } else if (phase_ == Phase::dismissed) {
    if (has_left_ || !in_job_) return Turn::leave;
    rest(patience);  // A worker that exited now would only be started again.
  } else if (phase_ == Phase::leaving || !has_work()) {
    if (wait_for(socket_->descriptor(), POLLIN, patience)) receive();
  }
  if (phase_ != Phase::serving || !has_work()) return Turn::wait;
  work_ = std::move(inbox_.front());
  inbox_.pop_front();
  work_began_ = Clock::now();
  return Turn::work;
}

const Server::Work& Server::work() const {
  if (!work_) throw UsageError("no task has begun");
  return *work_;
}

void Server::finish(Ending ending, BodyParts body) {
  const std::scoped_lock lock(mutex_);
  if (!work_) throw UsageError("there is no task to finish");
  const auto took = static_cast<std::uint64_t>((Clock::now() - work_began_).count() / 1000);
  socket_->send(Done{work_->assignment.task, ending, took}, body);
  work_.reset();
  needs_checkup_ = true;
}

void Server::watch_long_tasks() {
  std::unique_lock lock(mutex_);
  while (!closed_.wait_for(lock, long_task, [this] { return is_closed_; })) {
    if (!work_ || phase_ != Phase::serving || Clock::now() < work_began_ + long_task) continue;
    receive();
    GivenBack given;
    std::erase_if(inbox_, [&](const Work& waiting) {
      // No other worker could take a task with a key, unless to drop it.
      if (waiting.assignment.key && shared_.contains(waiting.assignment.call)) return false;
      given.tasks.push_back(waiting.assignment.task);
      return true;
    });
    if (!given.tasks.empty()) socket_->send(given);
  }
}

}  // namespace trun::pool
