// The pool's part of the C ABI: no exception leaves it, and nothing behind it sees a fork.
#include <unistd.h>

#include <atomic>

#include "transport/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/core/last_error.hpp"
#include "worker/include/trun/pool.h"
#include "worker/pool/driver.hpp"
#include "worker/pool/server.hpp"

using namespace trun;
using namespace trun::pool;
using worker::Fault;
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
  Outcome outcome{};
  pid_t owner = ::getpid();
};

struct trun_server {
  std::unique_ptr<Server> server;
  pid_t owner = ::getpid();
};

namespace {

// Short enough for Python to run its signal handlers without a noticeable delay.
constexpr Duration patience = 100ms;

bool is_usable(const auto* handle) { return handle != nullptr && handle->owner == ::getpid(); }

template <class Handle>
Handle& checked(Handle* handle) {
  if (handle == nullptr) refuse("this pool is closed; it lasts only while the driver runs");
  if (!is_usable(handle))
    refuse("a pool belongs to the process that made it, not to a fork of that");
  return *handle;
}

std::string_view checked_bytes(const void* data, std::size_t size, const char* what,
                               std::size_t limit = body_bytes_max) {
  if (size > limit) {
    refuse(formatted("{} of {} is over the limit of {}; pass a file's name instead", what,
                     format_bytes(size), format_bytes(limit)));
  }
  if (size == 0) return {};
  if (data == nullptr) refuse(formatted("{} is NULL", what));
  return {static_cast<const char*>(data), size};
}

void require(const auto* pointer, const char* name) {
  if (pointer == nullptr) refuse(formatted("`{}` is NULL", name));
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
    auto driver = std::make_shared<Driver>(is_alone ? Settings() : Settings::from_environment());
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
    const auto shared = checked_bytes(given.shared, given.shared_size, "a shared value");
    const CallId call =
        driver->begin({.shared = share(std::string(shared)),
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
    driver.submit(map->call, share(std::string(checked_bytes(payload, size, "a payload"))),
                  std::move(key), host);
  });
}

trun_status trun_map_end_input(trun_map* map) {
  return guarded([&] { checked(map).driver->end_input(map->call); });
}

trun_status trun_map_next(trun_map* map, trun_map_event* event) {
  return guarded([&] {
    trun_map_event next = blank_like(event);
    Outcome& outcome = checked(map).outcome;
    try {
      next.step = static_cast<trun_map_step>(map->driver->next(map->call, patience, true, outcome));
    } catch (const Breakdown& error) {
      throw Fault{TRUN_ERROR_PEER, error.what()};
    }
    if (next.step == TRUN_MAP_OUTCOME) {
      next.attempts = outcome.attempts;
      next.index = outcome.index;
      next.data = outcome.body.data();
      next.data_size = outcome.body.size();
      next.host = outcome.host.c_str();
    }
    hand_over(next, event);
    if (next.step == TRUN_MAP_OUTCOME && outcome.ending != Ending::returned) {
      throw Fault{TRUN_ERROR_TASK, describe_failure(outcome)};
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
      next.payload = payload.data();
      next.payload_size = payload.size();
      next.key = assignment.key ? assignment.key->data() : nullptr;
      next.key_size = assignment.key ? assignment.key->size() : 0;
      next.shared = shared->data();
      next.shared_size = shared->size();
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

void trun_server_close(trun_server* server) {
  if (is_usable(server)) delete server;
}
