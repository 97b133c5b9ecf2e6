// The C ABI: no exception leaves it, and nothing behind it sees a fork or a second thread.
#include <pthread.h>

#include <atomic>
#include <mutex>
#include <set>

#include "base/text.hpp"
#include "worker/core/arguments.hpp"
#include "worker/core/core.hpp"
#include "worker/core/handle.hpp"
#include "worker/core/last_error.hpp"

using namespace trun;
using namespace trun::worker;

namespace {

/// This grows in the child at each fork. Unlike getpid, reading it takes no system call.
std::atomic<unsigned> fork_depth = 0;

}  // namespace

struct trun_worker {
  explicit trun_worker(WorkerSettings settings) : core(std::move(settings)) {}
  Core core;
  unsigned made_at_depth = fork_depth;
  std::atomic_flag busy;
};

struct trun_bytes_list {
  std::vector<std::string> items;
};

namespace {

struct OpenWorkers {
  std::mutex mutex;
  std::set<trun_worker*> workers;
};
/// This is never destroyed, because the program's own statics may close workers at any time.
OpenWorkers* open_workers = nullptr;

[[gnu::constructor(102)]] void on_load() {
  open_workers = new OpenWorkers;
  ::pthread_atfork(nullptr, nullptr, [] {
    ++fork_depth;
    std::construct_at(open_workers);  // The old mutex may be held by a thread that is not here.
  });
}

[[gnu::destructor]] void on_exit_without_close() {
  const std::scoped_lock lock(open_workers->mutex);
  for (trun_worker* worker : open_workers->workers) {
    if (!worker->busy.test_and_set()) worker->core.report_exit();
  }
}

void claim(trun_worker& worker) {
  if (worker.busy.test_and_set(std::memory_order_acquire)) {
    refuse("another call on this Worker is running; it takes one at a time");
  }
}

void use_core(trun_worker* worker, const auto& action) {
  struct Release {
    ~Release() { worker.busy.clear(std::memory_order_release); }
    trun_worker& worker;
  };
  if (worker == nullptr) refuse("this Worker is closed");
  if (worker->made_at_depth != fork_depth.load(std::memory_order_relaxed)) {
    refuse("this Worker belongs to the process that made it, not to a fork of that");
  }
  claim(*worker);
  const Release release{*worker};
  action(worker->core);
}

trun_status with_core(trun_worker* worker, const trun_call_options* given, const auto& action) {
  return guarded(
      [&] { use_core(worker, [&](Core& core) { action(core, options_or_default(given)); }); });
}

trun_status exchange(trun_worker* worker, Collective collective, const void* data, std::size_t size,
                     int root, trun_bytes_list** result, const trun_call_options* given) {
  return with_core(worker, given, [&](Core& core, const trun_call_options& options) {
    if (result == nullptr && collective != Collective::consensus) refuse("`result` is NULL");
    const Signature signature{.collective = collective,
                              .root = checked_rank(root, core.identity(), "root")};
    const bool is_broadcast = collective == Collective::broadcast;
    const bool gives = !is_broadcast || signature.root == core.identity().rank;
    std::vector<std::string> items = core.meet(signature, gives ? checked_payload(data, size) : "",
                                               checked_timeout(options.timeout));
    if (is_broadcast && gives) items.assign(1, checked_payload(data, size));
    if (result == nullptr) {
      core.require_equal(items);
    } else {
      *result = new trun_bytes_list{std::move(items)};
    }
  });
}

struct Arguments {
  OperationKind kind;
  const void* input;
  void* output;
  std::size_t count;
  int type;
  int op = TRUN_SUM;
  int root = 0;
  int to = 0;
  int from = 0;
};

bool is_on_gpu(const Core& core, const BufferCall& request, const trun_call_options& options) {
  const auto memory = checked_choice(number_in(options.memory), TRUN_MEMORY_GPU + 1, "trun_memory");
  if (memory != TRUN_MEMORY_AUTO) return memory == TRUN_MEMORY_GPU;
  if (!core.gpu() || request.operation.count == 0) return false;
  const bool input = request.input != nullptr && is_gpu_memory(request.input);
  if (request.output == request.input) return input;
  const bool output = request.output != nullptr && is_gpu_memory(request.output);
  if (request.input != nullptr && request.output != nullptr && input != output) {
    refuse(describe(request) + ": one buffer is on the GPU and the other is not");
  }
  return input || output;
}

trun_status run(trun_worker* worker, const trun_call_options* given, const Arguments& arguments) {
  return with_core(worker, given, [&](Core& core, const trun_call_options& options) {
    const RankIdentity& identity = core.identity();
    BufferCall request{
        .operation = {.kind = arguments.kind,
                      .type = checked_choice(arguments.type, type_names.size(), "trun_type"),
                      .op = checked_choice(arguments.op, op_names.size(), "trun_op"),
                      .root = checked_rank(arguments.root, identity, "root"),
                      .count = arguments.count},
        .input = static_cast<const std::byte*>(arguments.input),
        .output = static_cast<std::byte*>(arguments.output),
        .to = checked_rank(arguments.to, identity, "receiver"),
        .from = checked_rank(arguments.from, identity, "sender"),
        .stream = options.stream,
        .output_stream = options.output_stream};
    check_buffers(request, identity);
    request.operation.on_gpu = is_on_gpu(core, request, options) && arguments.count > 0;
    if (request.operation.on_gpu && options.no_wait != 0) {
      core.queue(request, checked_timeout(options.timeout));
    } else {
      core.run(request, checked_timeout(options.timeout));
    }
  });
}

trun_status close_worker(trun_worker* worker, bool waits) {
  if (worker == nullptr || worker->made_at_depth != fork_depth) return TRUN_OK;
  return guarded([&] {
    claim(*worker);
    const std::unique_ptr<trun_worker> owned(worker);
    if (!waits) owned->core.abandon();
    const std::scoped_lock lock(open_workers->mutex);
    open_workers->workers.erase(worker);
  });
}

int number_of(const trun_worker* worker, auto RankIdentity::* field) {
  return worker == nullptr ? -1 : static_cast<int>(worker->core.identity().*field);
}

}  // namespace

unsigned trun::worker::forks_so_far() { return fork_depth.load(std::memory_order_relaxed); }

void trun::worker::borrow_core(trun_worker* worker, const std::function<void(Core&)>& action) {
  use_core(worker, action);
}

const char* trun_version() { return TRUN_VERSION; }
trun_status trun_worker_create(const trun_worker_options* options, trun_worker** worker) {
  return guarded([&] {
    if (worker == nullptr) refuse("`worker` is NULL");
    *worker = nullptr;
    const trun_worker_options given = options_or_default(options);
    WorkerSettings settings{.backend = static_cast<trun_backend>(checked_choice(
                                number_in(given.backend), TRUN_BACKEND_NCCL + 1, "trun_backend")),
                            .timeout = checked_timeout(given.timeout),
                            .interrupted = {},
                            .python_path = given.python_path != nullptr ? given.python_path : ""};
    if (given.interrupted != nullptr) {
      settings.interrupted = [given] { return given.interrupted(given.context) != 0; };
    }
    *worker = new trun_worker(std::move(settings));
    const std::scoped_lock lock(open_workers->mutex);
    open_workers->workers.insert(*worker);
  });
}

trun_status trun_worker_close(trun_worker* worker) { return close_worker(worker, true); }
trun_status trun_worker_abort(trun_worker* worker) { return close_worker(worker, false); }

int trun_rank(const trun_worker* worker) { return number_of(worker, &RankIdentity::rank); }
int trun_attempt(const trun_worker* worker) { return number_of(worker, &RankIdentity::attempt); }
int trun_is_main(const trun_worker* worker) { return trun_rank(worker) == 0 ? 1 : 0; }

int trun_world_size(const trun_worker* worker) {
  return number_of(worker, &RankIdentity::world_size);
}
int trun_local_rank(const trun_worker* worker) {
  return number_of(worker, &RankIdentity::local_rank);
}
int trun_local_world_size(const trun_worker* worker) {
  return number_of(worker, &RankIdentity::local_world_size);
}
int trun_node_rank(const trun_worker* worker) {
  return number_of(worker, &RankIdentity::node_rank);
}
int trun_device(const trun_worker* worker) {
  return worker != nullptr && worker->core.gpu() ? worker->core.gpu()->index : -1;
}
const char* trun_backend_name(const trun_worker* worker) {
  if (worker == nullptr) return "";
  return worker->core.uses_nccl() ? "nccl" : "cpu";
}

trun_status trun_barrier(trun_worker* worker, const char* name, const trun_call_options* options) {
  return with_core(worker, options, [&](Core& core, const trun_call_options& given) {
    Signature signature{.name = name != nullptr ? name : ""};
    if (signature.name.size() > collective_name_bytes_max) {
      refuse(formatted("a barrier's name may have at most {} bytes", collective_name_bytes_max));
    }
    core.meet(std::move(signature), "", checked_timeout(given.timeout));
  });
}

trun_status trun_checkpoint(trun_worker* worker, const trun_call_options* options) {
  return with_core(worker, options, [&](Core& core, const trun_call_options& given) {
    core.meet({.collective = Collective::checkpoint}, "", checked_timeout(given.timeout));
  });
}

trun_status trun_broadcast_object(trun_worker* worker, const void* data, size_t size, int root,
                                  trun_bytes_list** result, const trun_call_options* options) {
  return exchange(worker, Collective::broadcast, data, size, root, result, options);
}
trun_status trun_gather_object(trun_worker* worker, const void* data, size_t size, int root,
                               trun_bytes_list** result, const trun_call_options* options) {
  return exchange(worker, Collective::gather, data, size, root, result, options);
}
trun_status trun_allgather_object(trun_worker* worker, const void* data, size_t size,
                                  trun_bytes_list** result, const trun_call_options* options) {
  return exchange(worker, Collective::allgather, data, size, 0, result, options);
}
trun_status trun_consensus(trun_worker* worker, const void* data, size_t size,
                           trun_bytes_list** result, const trun_call_options* options) {
  return exchange(worker, Collective::consensus, data, size, 0, result, options);
}

size_t trun_bytes_list_count(const trun_bytes_list* list) {
  return list != nullptr ? list->items.size() : 0;
}
const void* trun_bytes_list_item(const trun_bytes_list* list, size_t index, size_t* size) {
  const bool exists = index < trun_bytes_list_count(list);
  *size = exists ? list->items[index].size() : 0;
  return exists ? list->items[index].data() : nullptr;
}
void trun_bytes_list_free(trun_bytes_list* list) { delete list; }

trun_status trun_allreduce(trun_worker* worker, const void* input, void* output, size_t count,
                           trun_type type, trun_op op, const trun_call_options* options) {
  return run(worker, options,
             {OperationKind::allreduce, input, output, count, number_in(type), number_in(op)});
}
trun_status trun_broadcast(trun_worker* worker, const void* input, void* output, size_t count,
                           trun_type type, int root, const trun_call_options* options) {
  return run(worker, options,
             {OperationKind::broadcast, input, output, count, number_in(type), 0, root});
}
trun_status trun_reduce(trun_worker* worker, const void* input, void* output, size_t count,
                        trun_type type, trun_op op, int root, const trun_call_options* options) {
  return run(worker, options,
             {OperationKind::reduce, input, output, count, number_in(type), number_in(op), root});
}
trun_status trun_allgather(trun_worker* worker, const void* input, void* output, size_t count,
                           trun_type type, const trun_call_options* options) {
  return run(worker, options, {OperationKind::allgather, input, output, count, number_in(type)});
}
trun_status trun_reduce_scatter(trun_worker* worker, const void* input, void* output, size_t count,
                                trun_type type, trun_op op, const trun_call_options* options) {
  return run(worker, options,
             {OperationKind::reduce_scatter, input, output, count, number_in(type), number_in(op)});
}
trun_status trun_alltoall(trun_worker* worker, const void* input, void* output, size_t count,
                          trun_type type, const trun_call_options* options) {
  return run(worker, options, {OperationKind::alltoall, input, output, count, number_in(type)});
}
trun_status trun_send(trun_worker* worker, const void* input, size_t count, trun_type type, int to,
                      const trun_call_options* options) {
  return run(worker, options,
             {OperationKind::send, input, nullptr, count, number_in(type), 0, 0, to});
}
trun_status trun_recv(trun_worker* worker, void* output, size_t count, trun_type type, int from,
                      const trun_call_options* options) {
  return run(worker, options,
             {OperationKind::recv, nullptr, output, count, number_in(type), 0, 0, 0, from});
}
trun_status trun_sendrecv(trun_worker* worker, const void* input, void* output, size_t count,
                          trun_type type, int to, int from, const trun_call_options* options) {
  return run(worker, options,
             {OperationKind::sendrecv, input, output, count, number_in(type), 0, 0, to, from});
}

trun_status trun_synchronize(trun_worker* worker, const trun_call_options* options) {
  return with_core(worker, options, [](Core& core, const trun_call_options& given) {
    core.synchronize(given.stream, checked_timeout(given.timeout));
  });
}
trun_status trun_nccl_comm(trun_worker* worker, void** comm) {
  return with_core(worker, nullptr, [&](Core& core, const trun_call_options& /*options*/) {
    if (comm == nullptr) refuse("`comm` is NULL");
    *comm = core.nccl_communicator();
  });
}
