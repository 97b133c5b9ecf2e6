#include "worker/pool/worker_connections.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "base/secret.hpp"
#include "base/text.hpp"
#include "transport/io/tcp.hpp"

namespace trun::pool {
namespace {

Descriptor listen_for_workers(const Endpoint& endpoint) {
  Descriptor listener = listen_on_held(endpoint);
  if (!listener) throw_errno("the pool's driver cannot listen at " + endpoint.text());
  return listener;
}

void warn_of_shortage(int /*error*/) {
  say("the pool's driver has too many open files to hear all its workers; raise ulimit -n");
}

std::optional<FromWorker> decode(const Parcel& parcel) {
  try {
    return decode_variant<FromWorker>(parcel.fields);
  } catch (const ProtocolError&) {
    return std::nullopt;
  }
}

}  // namespace

WorkerConnections::WorkerConnections(Address address, std::size_t workers)
    : address_(std::move(address)),
      listener_(listen_for_workers(address_.endpoint), workers),
      connections_(workers) {
  address_.endpoint.port = local_port(listener_.descriptor());
}

void WorkerConnections::wait(std::span<pollfd> others, Duration patience) {
  std::vector<Connection*> connections;
  for (Caller& caller : authenticated_) connections.push_back(&caller.connection);
  for (std::optional<Connection>& connection : connections_) {
    if (connection) connections.push_back(&*connection);
  }
  std::vector<pollfd> entries;
  entries.reserve(connections.size() + others.size() + 1);
  for (const Connection* connection : connections) {
    const short events = connection->socket.has_output() ? POLLIN | POLLOUT : POLLIN;
    entries.push_back({connection->socket.descriptor(), events, 0});
  }
  entries.insert(entries.end(), others.begin(), others.end());
  listener_.add_poll_entries(entries);
  ::poll(entries.data(), entries.size(), static_cast<int>(patience.count()));

  for (std::size_t at = 0; at < connections.size(); ++at) {
    if ((entries[at].revents & ~POLLOUT) != 0) connections[at]->read();
  }
  std::ranges::copy(std::span(entries).subspan(connections.size(), others.size()), others.begin());
  // A worker says nothing more until it has been given a task.
  std::erase_if(authenticated_, [](const Caller& caller) {
    return !caller.connection.is_open || !caller.connection.parcels.empty();
  });
  if (listener_.has_work(std::span(entries).subspan(connections.size() + others.size()))) {
    listener_.serve([this](Caller& caller) { return read_hello(caller); }, warn_of_shortage);
  }
}

bool WorkerConnections::read_hello(Caller& caller) {
  caller.connection.read();
  if (!caller.connection.is_open) return true;
  if (caller.connection.parcels.empty()) return false;
  const auto message = decode(caller.connection.parcels.front());
  caller.connection.parcels.clear();
  const Hello* hello = message ? std::get_if<Hello>(&*message) : nullptr;
  if (hello == nullptr || !secrets_equal(hello->token, address_.token)) return true;
  if (hello->version != protocol_version) {
    say(
        formatted("worker {} has another version of trun's library than the driver; build the "
                  "program once for all hosts",
                  hello->worker));
    return true;
  }
  caller.hello = *hello;
  authenticated_.push_back(std::move(caller));
  return true;
}

void WorkerConnections::read_from(WorkerIndex worker) {
  if (worker < connections_.size() && connections_[worker]) connections_[worker]->read();
}

bool WorkerConnections::deliver(Scheduler& scheduler, Instant now) {
  bool lost_one = false;
  for (WorkerIndex worker = 0; worker < connections_.size(); ++worker) {
    if (!connections_[worker]) continue;
    Connection& connection = *connections_[worker];
    for (Parcel& parcel : connection.parcels) {
      const auto message = decode(parcel);
      if (!message) {
        connection.is_open = false;
        break;
      }
      if (const auto* held = std::get_if<SharedHeld>(&*message)) {
        queue(relay_.hear(worker, *held));
      } else if (const auto* wanted = std::get_if<SharedWanted>(&*message)) {
        queue(relay_.hear(worker, *wanted));
      } else {
        scheduler.receive(worker, *message, std::move(parcel.body), now);
      }
    }
    connection.parcels.clear();
    if (!connection.is_open) scheduler.disconnected(worker, now);
    lost_one = lost_one || !connection.is_open;
  }
  return lost_one;
}

void WorkerConnections::admit_callers(Scheduler& scheduler, Instant now) {
  std::erase_if(authenticated_, [&](Caller& caller) {
    const WorkerIndex worker = caller.hello.worker;
    // The previous generation's connection must be closed first, and that action may be on its way.
    if (worker < connections_.size() && connections_[worker]) return false;
    const auto admission = scheduler.admit(worker, caller.hello.generation, now);
    if (admission == Scheduler::Admission::admitted) {
      caller.connection.socket.allow_bodies();
      caller.connection.shares_memory = caller.hello.shares_memory;
      connections_[worker] = std::move(caller.connection);
    }
    return admission != Scheduler::Admission::later;
  });
}

void WorkerConnections::send(const Send& order) {
  const std::optional<Connection>& connection = connections_[order.worker];
  if (connection && connection->shares_memory &&
      std::holds_alternative<SharedValue>(order.message)) {
    queue(relay_.route(order));
  } else {
    queue({&order, 1});
  }
}

void WorkerConnections::queue(std::span<const Send> sends) {
  for (const auto& [worker, message, body] : sends) {
    if (connections_[worker]) connections_[worker]->socket.queue(message, body);
  }
}

void WorkerConnections::hang_up(WorkerIndex worker) {
  if (connections_[worker]) connections_[worker]->socket.hang_up();
  connections_[worker].reset();
  queue(relay_.lose(worker));
}

void WorkerConnections::flush() {
  for (std::optional<Connection>& connection : connections_) {
    if (connection) connection->socket.flush();
  }
}

void WorkerConnections::close() {
  for (WorkerIndex worker = 0; worker < connections_.size(); ++worker) hang_up(worker);
  authenticated_.clear();
  listener_.close();
}

}  // namespace trun::pool
