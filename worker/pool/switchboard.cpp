#include "worker/pool/switchboard.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "transport/secret.hpp"
#include "transport/tcp.hpp"
#include "transport/text.hpp"

namespace trun::pool {
namespace {

constexpr Duration hello_patience = 30s;
// Beyond one for each worker; then the oldest that has not shown the token is dropped.
constexpr std::size_t spare_callers_max = 64;
constexpr Duration pause_without_descriptors = 5s;

std::optional<FromWorker> decode(const Parcel& parcel) {
  try {
    return decode_variant<FromWorker>(parcel.fields);
  } catch (const ProtocolError&) {
    return std::nullopt;
  }
}

}  // namespace

Switchboard::Switchboard(Address address, std::size_t workers)
    : address_(std::move(address)), listener_(listen_on_held(address_.endpoint)), lines_(workers) {
  if (!listener_) throw_errno("the pool's driver cannot listen at " + address_.endpoint.text());
  address_.endpoint.port = local_port(listener_.get());
}

void Switchboard::wait(std::span<pollfd> others, Duration patience) {
  std::vector<Line*> lines;
  for (Caller& caller : callers_) lines.push_back(&caller.line);
  for (std::optional<Line>& line : lines_) {
    if (line) lines.push_back(&*line);
  }
  std::vector<pollfd> entries;
  entries.reserve(lines.size() + others.size() + 1);
  for (const Line* line : lines) {
    const short events = line->link.has_output() ? POLLIN | POLLOUT : POLLIN;
    entries.push_back({line->link.descriptor(), events, 0});
  }
  entries.insert(entries.end(), others.begin(), others.end());
  entries.push_back({Clock::now() < accept_again_ ? -1 : listener_.get(), POLLIN, 0});
  ::poll(entries.data(), entries.size(), static_cast<int>(patience.count()));

  for (std::size_t at = 0; at < lines.size(); ++at) {
    if ((entries[at].revents & ~POLLOUT) != 0) lines[at]->read();
  }
  std::ranges::copy(std::span(entries).subspan(lines.size(), others.size()), others.begin());
  std::erase_if(callers_, [this](Caller& caller) { return !hear_caller(caller); });
  if (entries.back().revents != 0) accept_callers();
}

void Switchboard::accept_callers() {
  for (std::size_t turn = 0; turn < spare_callers_max; ++turn) {
    Descriptor socket = accept_from(listener_.get());
    if (!socket && (errno == EMFILE || errno == ENFILE)) {
      say("the pool's driver has too many open files to hear all its workers; raise ulimit -n");
      accept_again_ = Clock::now() + pause_without_descriptors;
    }
    if (!socket) return;
    callers_.push_back({{Link(std::move(socket))}, Clock::now() + hello_patience});
    if (callers_.size() > lines_.size() + spare_callers_max) {
      const auto stranger = std::ranges::find_if(callers_, [](auto& each) { return !each.hello; });
      callers_.erase(stranger);
    }
  }
}

bool Switchboard::hear_caller(Caller& caller) const {
  const std::vector<Parcel> parcels = std::exchange(caller.line.parcels, {});
  if (!caller.line.is_open) return false;
  if (parcels.empty()) return caller.hello || Clock::now() < caller.deadline;
  const auto message = decode(parcels.front());
  const Hello* hello = message ? std::get_if<Hello>(&*message) : nullptr;
  if (hello == nullptr || !secrets_equal(hello->token, address_.token)) return false;
  if (hello->version != protocol_version) {
    say(
        formatted("worker {} has another version of trun's library than the driver; build the "
                  "program once for all hosts",
                  hello->worker));
    return false;
  }
  caller.hello = *hello;
  return true;
}

void Switchboard::read_from(WorkerIndex worker) {
  if (worker < lines_.size() && lines_[worker]) lines_[worker]->read();
}

bool Switchboard::deliver(Scheduler& scheduler, Instant now) {
  bool lost_one = false;
  for (WorkerIndex worker = 0; worker < lines_.size(); ++worker) {
    if (!lines_[worker]) continue;
    Line& line = *lines_[worker];
    for (Parcel& parcel : line.parcels) {
      const auto message = decode(parcel);
      if (!message) {
        line.is_open = false;
        break;
      }
      scheduler.receive(worker, *message, std::move(parcel.body), now);
    }
    line.parcels.clear();
    if (!line.is_open) scheduler.disconnected(worker, now);
    lost_one = lost_one || !line.is_open;
  }
  return lost_one;
}

void Switchboard::admit_callers(Scheduler& scheduler, Instant now) {
  std::erase_if(callers_, [&](Caller& caller) {
    if (!caller.hello) return false;
    const WorkerIndex worker = caller.hello->worker;
    // The line of the generation before is hung up first, by an action that may be on its way.
    if (worker < lines_.size() && lines_[worker]) return false;
    const auto admission = scheduler.admit(worker, caller.hello->generation, now);
    if (admission == Scheduler::Admission::admitted) {
      caller.line.link.allow_bodies();
      lines_[worker] = std::move(caller.line);
    }
    return admission != Scheduler::Admission::later;
  });
}

void Switchboard::send(const Send& order) {
  if (lines_[order.worker]) lines_[order.worker]->link.queue(order.message, order.body);
}

void Switchboard::hang_up(WorkerIndex worker) {
  if (lines_[worker]) lines_[worker]->link.hang_up();
  lines_[worker].reset();
}

void Switchboard::flush() {
  for (std::optional<Line>& line : lines_) {
    if (line) line->link.flush();
  }
}

void Switchboard::close() {
  for (WorkerIndex worker = 0; worker < lines_.size(); ++worker) hang_up(worker);
  callers_.clear();
  listener_.reset();
}

}  // namespace trun::pool
