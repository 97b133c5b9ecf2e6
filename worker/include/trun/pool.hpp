// trun's task pool for C++17 and later: a thin layer over pool.h. docs/pool.md is the manual.
#pragma once

#include <any>
#include <cstdlib>
#include <functional>
#include <map>
#include <thread>

#include "pool.h"
#include "trun.hpp"

namespace trun {
inline namespace v1 {

/// What a worker is given. The views last until its function returns.
struct Task {
  using State = std::map<std::string, std::any>;

  std::string_view payload;
  std::string_view shared;
  std::optional<std::string_view> key;
  State& state;      ///< The key's, for as long as this worker lives. Empty without a key.
  unsigned attempt;  ///< From 0.
};

/// A task threw, or used up its retries.
class TaskError : public Error {
 public:
  TaskError(const std::string& message, const trun_map_event& event)
      : Error(TRUN_ERROR_TASK, message),
        index_(event.index),
        attempts_(event.attempts),
        host_(event.host) {}
  [[nodiscard]] std::size_t index() const { return index_; }
  [[nodiscard]] unsigned attempts() const { return attempts_; }
  [[nodiscard]] const std::string& host() const { return host_; }

 private:
  std::size_t index_;
  unsigned attempts_;
  std::string host_;
};

namespace pool_detail {

struct Close {
  void operator()(trun_pool* pool) const { trun_pool_close(pool); }
  void operator()(trun_map* map) const { trun_map_close(map); }
  void operator()(trun_server* server) const { trun_server_close(server); }
};

inline void check(trun_status status) {
  if (status == TRUN_ERROR_PEER) throw PeerError(status, trun_error_message());
  if (status != TRUN_OK) throw Error(status, trun_error_message());
}

template <class Handle, class Function, class... Arguments>
std::unique_ptr<Handle, Close> make(Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  check(function(arguments..., &handle));
  return std::unique_ptr<Handle, Close>(handle);
}

inline std::string_view view(const void* data, std::size_t size) {
  return {static_cast<const char*>(data), size};
}

/// Returns when the worker is to be replaced.
inline void serve(trun_server* server, const std::function<std::string(Task&)>& worker) {
  std::map<std::string, Task::State> states;
  trun_server_event event{};
  event.size = sizeof event;
  while (event.step != TRUN_SERVER_LEAVE) {
    check(trun_server_next(server, &event));
    if (event.step != TRUN_SERVER_TASK) continue;
    std::optional<std::string_view> key;
    if (event.key != nullptr) key = view(event.key, event.key_size);
    Task::State passing;
    Task task{view(event.payload, event.payload_size), view(event.shared, event.shared_size), key,
              key ? states[std::string(*key)] : passing, event.attempt};
    std::string failure;
    try {
      const std::string result = worker(task);
      check(trun_server_finish(server, 0, result.data(), result.size()));
      continue;
    } catch (const std::exception& error) {
      failure = error.what();
    } catch (...) {
      failure = "it threw something that is no std::exception";
    }
    check(trun_server_finish(server, 1, failure.data(), failure.size()));
  }
}

}  // namespace pool_detail

/// `keys` and `hosts` are empty, or have an entry for each payload.
struct MapOptions {
  std::vector<std::string> keys{};
  std::string_view shared{};
  std::vector<std::string> hosts{};
};

struct TaskInput {
  std::string payload;
  std::optional<std::string> key{};
  std::optional<std::string> host{};
};

/// The driver's handle on the workers. Several threads may use it at once.
class Pool {
 public:
  using Source = std::function<std::optional<TaskInput>()>;
  using OnResult = std::function<void(std::size_t index, std::string_view result)>;
  using OnError = std::function<void(const TaskError&)>;

  explicit Pool(trun_pool* handle) : handle_(handle) {}

  [[nodiscard]] std::size_t workers() const { return trun_pool_workers(handle_); }
  /// Those with workers, in the order of the host list.
  [[nodiscard]] std::vector<std::string> hosts() const {
    std::vector<std::string> names;
    for (std::size_t worker = 0; worker < workers(); ++worker) {
      const char* name = trun_pool_host(handle_, worker);
      if (names.empty() || names.back() != name) names.emplace_back(name);
    }
    return names;
  }

  /// Results in order. If tasks fail, the others finish, and the first one's TaskError is thrown.
  [[nodiscard]] std::vector<std::string> map(const std::vector<std::string>& payloads,
                                             const MapOptions& options = {}) const {
    for (const auto* list : {&options.keys, &options.hosts}) {
      if (!list->empty() && list->size() != payloads.size()) {
        throw Error(TRUN_ERROR_USAGE, "give as many keys and hosts as payloads, or none");
      }
    }
    std::size_t next = 0;
    const auto source = [&]() -> std::optional<TaskInput> {
      if (next == payloads.size()) return std::nullopt;
      TaskInput input{payloads[next]};
      if (!options.keys.empty()) input.key = options.keys[next];
      if (!options.hosts.empty()) input.host = options.hosts[next];
      ++next;
      return input;
    };
    std::vector<std::string> results(payloads.size());
    std::optional<TaskError> first;
    run(
        options.shared, payloads.size(), source,
        [&](std::size_t index, std::string_view result) { results[index] = result; },
        [&](const TaskError& error) {
          if (!first || error.index() < first->index()) first = error;
        });
    if (first) throw TaskError(*first);
    return results;
  }

  /// Reads `source` as there is room, until it gives nothing, and reports results as they finish.
  /// Without `on_error`, a TaskError is thrown, and the tasks that have not begun are dropped.
  void imap(const Source& source, const OnResult& on_result, std::string_view shared = {},
            const OnError& on_error = {}) const {
    run(shared, 0, source, on_result, on_error);
  }

 private:
  static void submit(trun_map* map, const std::optional<TaskInput>& input) {
    if (!input) return pool_detail::check(trun_map_end_input(map));
    const trun_task_options options{sizeof options,
                                    input->key ? input->key->data() : nullptr,
                                    input->key ? input->key->size() : 0,
                                    input->host ? input->host->c_str() : nullptr,
                                    nullptr,
                                    0};
    pool_detail::check(
        trun_map_submit(map, input->payload.data(), input->payload.size(), &options));
  }

  void run(std::string_view shared, std::size_t total, const Source& source,
           const OnResult& on_result, const OnError& on_error) const {
    const trun_map_options options{
        sizeof options, std::data(shared), shared.size(), total, total > 0 ? 1 : 0, nullptr, 0};
    const auto map = pool_detail::make<trun_map>(trun_map_open, handle_, &options);
    trun_map_event event{};
    event.size = sizeof event;
    while (event.step != TRUN_MAP_FINISHED) {
      const trun_status status = trun_map_next(map.get(), &event);
      if (status == TRUN_ERROR_TASK) {
        if (!on_error) throw TaskError(trun_error_message(), event);
        on_error(TaskError(trun_error_message(), event));
        continue;
      }
      pool_detail::check(status);
      if (event.step == TRUN_MAP_SUBMIT) submit(map.get(), source());
      if (event.step == TRUN_MAP_OUTCOME) {
        on_result(event.index, pool_detail::view(event.data, event.data_size));
      }
    }
  }

  trun_pool* handle_;
};

/// In the driver, calls `driver(pool)` and returns its int, or 0 if it returns nothing: that is the
/// status for main to return. In a worker, runs tasks and never returns. Outside `trun pool`, one
/// worker runs in a thread of this process.
template <class DriverFunction>
int run_pool(DriverFunction driver, const std::function<std::string(Task&)>& worker) {
  using pool_detail::make;
  if (trun_pool_own_role() == TRUN_POOL_WORKER) {
    pool_detail::serve(make<trun_server>(trun_server_open, nullptr).get(), worker);
    std::exit(0);
  }
  struct Joined {
    ~Joined() {
      if (thread.joinable()) thread.join();
    }
    std::thread thread;
  } own_worker;  // It ends once the pool, which is made after it, has closed.
  const auto handle = make<trun_pool>(trun_pool_open);
  if (trun_pool_own_role() == TRUN_POOL_ALONE) {
    own_worker.thread =
        std::thread([&worker, server = make<trun_server>(trun_server_open, handle.get())] {
          pool_detail::serve(server.get(), worker);
        });
  }
  Pool pool(handle.get());  // NOLINT(misc-const-correctness): a driver may take a Pool&.
  if constexpr (std::is_void_v<decltype(driver(pool))>) {
    driver(pool);
    return 0;
  } else {
    return driver(pool);
  }
}

}  // namespace v1
}  // namespace trun
