// The pool's part of the C ABI: no exception leaves it, and nothing behind it sees a fork.
#include <unistd.h>

#include <atomic>

#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/core/last_error.hpp"
#include "worker/include/trun/pool.h"
#include "worker/pool/driver.hpp"
#include "worker/pool/server.hpp"

using namespace trun;
using namespace trun::pool;
using worker::guarded;
using worker::options_or_default;
using worker::refuse;

struct trun_pool {
  std::shared_ptr<Driver> driver;
  pid_t owner = ::getpid();
};

struct trun_map {
  std::shared_ptr<Driver> driver;
  CallId call = 0;
  std::shared_ptr<TaskOutcome> outcome{};
  pid_t owner = ::getpid();
};

struct trun_server {
  std::unique_ptr<Server> server;
  pid_t owner = ::getpid();
};

struct trun_hold {
  std::shared_ptr<const void> owner;
};

namespace {

// The wait is short enough for Python to run its signal handlers without a noticeable delay.
constexpr Duration patience = 100ms;

bool is_usable(const auto* handle) { return handle != nullptr && handle->owner == ::getpid(); }

template <class Handle>
Handle& checked(Handle* handle) {
  if (handle == nullptr) refuse("this pool is closed; it lasts only while the driver runs");
  if (!is_usable(handle))
    refuse("a pool belongs to the process that made it, not to a fork of that");
  return *handle;
}

void check_size(std::size_t size, const char* what, std::size_t limit) {
  if (size > limit) {
    refuse(formatted("{} of {} is over the limit of {}; pass a file's name instead", what,
                     format_bytes(size), format_bytes(limit)));
  }
}

std::string_view checked_bytes(const void* data, std::size_t size, const char* what,
                               std::size_t limit = body_bytes_max) {
  check_size(size, what, limit);
  if (size == 0) return {};
  if (data == nullptr) refuse(formatted("{} is NULL", what));
  return {static_cast<const char*>(data), size};
}

void require(const auto* pointer, const char* name) {
  if (pointer == nullptr) refuse(formatted("`{}` is NULL", name));
}

std::vector<std::string_view> checked_parts(trun_part first, const trun_part* others,
                                            std::size_t count, const char* what) {
  if (count > 0) require(others, "parts");
  std::vector parts{checked_bytes(first.data, first.size, what)};
  for (const trun_part& part : std::span(others, count))
    parts.push_back(checked_bytes(part.data, part.size, what));
  check_size(size_of(parts), what, body_bytes_max);
  return parts;
}

SharedBytes joined(BodyParts parts) {
  std::string whole;
  whole.reserve(size_of(parts));
  for (const std::string_view part : parts) whole += part;
  return share(std::move(whole));
}

void make_hold(std::shared_ptr<const void> owner, trun_hold** hold) {
  require(hold, "hold");
  if (!owner) refuse("there are no bytes to hold");
  *hold = new trun_hold{std::move(owner)};
}

/// Checks the caller's event, which may be from an older or a newer header.
template <class Event>
Event blank_like(const Event* event) {
  require(event, "event");
  if (event->size <= offsetof(Event, step)) refuse("set the `size` of the event to its sizeof");
  Event blank{};
  blank.size = event->size;
  return blank;
}

template <class Event>
void hand_over(const Event& event, Event* target) {
  std::memcpy(target, &event, std::min(event.size, sizeof event));
}

void check_may_drive() {
  static std::atomic_flag has_driven;
  if (own_role() == Role::worker) refuse("this process is a pool's worker, not its driver");
  if (own_role() == Role::driver && has_driven.test_and_set()) {
    refuse("a job has one pool; call run_pool once, and make all calls from its driver");
  }
  if (own_role() == Role::alone && !environment_value("TRUN_RENDEZVOUS").empty()) {
    refuse("this program is a pool, but was started as ranks; start it with: trun pool PROGRAM");
  }
}

}  // namespace

trun_pool_role trun_pool_own_role() { return static_cast<trun_pool_role>(own_role()); }

trun_status trun_pool_open(trun_pool** pool) {
  return guarded([&] {
    require(pool, "pool");
    check_may_drive();
    const bool is_alone = own_role() == Role::alone;
    auto driver =
        std::make_shared<Driver>(is_alone ? PoolSettings() : PoolSettings::from_environment());
    *pool = new trun_pool{std::move(driver)};
  });
}

void trun_pool_close(trun_pool* pool) {
  if (!is_usable(pool)) return;
  pool->driver->stop();
  delete pool;
}

size_t trun_pool_workers(const trun_pool* pool) {
  return pool == nullptr ? 0 : pool->driver->hosts().size();
}

const char* trun_pool_host(const trun_pool* pool, size_t worker) {
  return worker < trun_pool_workers(pool) ? pool->driver->hosts()[worker].c_str() : nullptr;
}

trun_status trun_map_open(trun_pool* pool, const trun_map_options* options, trun_map** map) {
  return guarded([&] {
    require(map, "map");
    const std::shared_ptr<Driver>& driver = checked(pool).driver;
    const trun_map_options given = options_or_default(options);
    const auto shared = checked_parts({given.shared, given.shared_size}, given.shared_parts,
                                      given.shared_part_count, "a shared value");
    const CallId call =
        driver->begin({.shared = joined(shared),
                       .total = given.total == 0 ? std::nullopt : std::optional(given.total),
                       .eager = given.eager != 0});
    *map = new trun_map{driver, call};
  });
}

trun_status trun_map_submit(trun_map* map, const void* payload, size_t size,
                            const trun_task_options* options) {
  return guarded([&] {
    Driver& driver = *checked(map).driver;
    const trun_task_options given = options_or_default(options);
    std::optional<std::string> key;
    if (given.key != nullptr)
      key = checked_bytes(given.key, given.key_size, "a key", key_bytes_max);
    std::optional<std::string_view> host;
    if (given.host != nullptr) host = given.host;
    driver.submit(
        map->call,
        joined(checked_parts({payload, size}, given.parts, given.part_count, "a payload")),
        std::move(key), host);
  });
}

trun_status trun_map_end_input(trun_map* map) {
  return guarded([&] { checked(map).driver->end_input(map->call); });
}

trun_status trun_map_next(trun_map* map, trun_map_event* event) {
  return guarded([&] {
    trun_map_event next = blank_like(event);
    checked(map).outcome = std::make_shared<TaskOutcome>();
    TaskOutcome& outcome = *map->outcome;
    next.step = static_cast<trun_map_step>(map->driver->next(map->call, patience, true, outcome));
    if (next.step == TRUN_MAP_OUTCOME) {
      next.attempts = outcome.attempts;
      next.index = outcome.index;
      next.data = outcome.body.data();
      next.data_size = outcome.body.size();
      next.host = outcome.host.c_str();
    }
    hand_over(next, event);
    if (next.step == TRUN_MAP_OUTCOME && outcome.ending != Ending::returned) {
      throw Error(ErrorCode::task, describe_failure(outcome));
    }
  });
}

void trun_map_close(trun_map* map) {
  if (!is_usable(map)) return;
  guarded([&] { map->driver->close(map->call); });
  delete map;
}

trun_status trun_server_open(const trun_pool* pool, trun_server** server) {
  return guarded([&] {
    require(server, "server");
    if (own_role() != (pool == nullptr ? Role::worker : Role::alone)) {
      refuse("a server needs a worker of `trun pool`, or outside one a pool of its own");
    }
    *server = new trun_server{pool == nullptr
                                  ? std::make_unique<Server>()
                                  : std::make_unique<Server>(checked(pool).driver->address())};
  });
}

trun_status trun_server_next(trun_server* server, trun_server_event* event) {
  return guarded([&] {
    trun_server_event next = blank_like(event);
    next.step = static_cast<trun_server_step>(checked(server).server->next(patience));
    if (next.step == TRUN_SERVER_TASK) {
      const auto& [assignment, payload, shared] = server->server->work();
      next.attempt = assignment.attempt;
      next.map = assignment.call;
      next.payload = payload->data();
      next.payload_size = payload->size();
      next.key = assignment.key ? assignment.key->data() : nullptr;
      next.key_size = assignment.key ? assignment.key->size() : 0;
      next.shared = shared->bytes().data();
      next.shared_size = shared->bytes().size();
    }
    hand_over(next, event);
  });
}

trun_status trun_server_finish(trun_server* server, int failed, const void* data, size_t size) {
  return guarded([&] {
    checked(server).server->finish(failed != 0 ? Ending::raised : Ending::returned,
                                   checked_bytes(data, size, "a result"));
  });
}

trun_status trun_server_finish_parts(trun_server* server, const trun_part* parts, size_t count) {
  return guarded([&] {
    checked(server).server->finish(Ending::returned, checked_parts({}, parts, count, "a result"));
  });
}

void trun_server_close(trun_server* server) {
  if (is_usable(server)) delete server;
}

trun_status trun_map_hold_result(trun_map* map, trun_hold** hold) {
  return guarded([&] { make_hold(checked(map).outcome, hold); });
}

trun_status trun_server_hold_payload(trun_server* server, trun_hold** hold) {
  return guarded([&] { make_hold(checked(server).server->work().payload, hold); });
}

trun_status trun_server_hold_shared(trun_server* server, trun_hold** hold) {
  return guarded([&] { make_hold(checked(server).server->work().shared, hold); });
}

void trun_hold_release(trun_hold* hold) { delete hold; }
