// trun's worker library for C++17 and later: a thin layer over trun.h, which has the contracts.
#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>
#include <exception>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "trun.h"

struct ncclComm;

namespace trun {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(trun_status status, const std::string& message, std::vector<int> ranks = {})
      : std::runtime_error(message), status_(status), ranks_(std::move(ranks)) {}
  [[nodiscard]] trun_status status() const { return status_; }
  /// Those at fault: absent, differing or gone.
  [[nodiscard]] const std::vector<int>& ranks() const { return ranks_; }

 private:
  trun_status status_;
  std::vector<int> ranks_;
};

class TimeoutError : public Error {
 public:
  using Error::Error;
  [[nodiscard]] const std::vector<int>& missing_ranks() const { return ranks(); }
};

class MismatchError : public Error {
 public:
  using Error::Error;
};

class PeerError : public Error {
 public:
  using Error::Error;
};

enum class Backend : std::uint8_t { automatic, cpu, nccl };
enum class Op : std::uint8_t { sum, prod, max, min, avg };

/// The bits of 16-bit numbers. For another such type, such as CUDA's, specialise `type_of`.
enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

template <class T>
constexpr trun_type type_of() {
  if constexpr (std::is_same_v<T, Float16>) {
    return TRUN_FLOAT16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return TRUN_BFLOAT16;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return std::is_same_v<T, float> ? TRUN_FLOAT32 : TRUN_FLOAT64;
  } else {
    static_assert(std::is_integral_v<T> && sizeof(T) != 2, "NCCL has no such type");
    constexpr int first = sizeof(T) == 1 ? TRUN_INT8 : sizeof(T) == 4 ? TRUN_INT32 : TRUN_INT64;
    return static_cast<trun_type>(first + (std::is_signed_v<T> ? 0 : 1));
  }
}

using Seconds = std::chrono::duration<double>;

struct Options {
  std::optional<Seconds> timeout{};  ///< The worker's if absent; zero is none.
  void* stream = nullptr;            ///< The cudaStream_t, for GPU memory.
  bool wait = true;  ///< If not, a call on GPU memory is only queued; see `synchronize`.
};

/// A rank. It is ready once constructed, and cannot be copied.
class Worker {
 public:
  explicit Worker(Backend backend = Backend::automatic, std::optional<Seconds> timeout = {}) {
    trun_worker_options options{};
    options.size = sizeof options;
    options.backend = static_cast<trun_backend>(backend);
    options.timeout = seconds_of(timeout);
    trun_worker* made = nullptr;
    check(trun_worker_create(&options, &made));
    handle_.reset(made);
  }

  /// Also done by the destructor; a second time does nothing.
  void close() { handle_.reset(); }
  [[nodiscard]] trun_worker* handle() const { return handle_.get(); }

  [[nodiscard]] int rank() const { return trun_rank(handle()); }
  [[nodiscard]] int world_size() const { return trun_world_size(handle()); }
  [[nodiscard]] int local_rank() const { return trun_local_rank(handle()); }
  [[nodiscard]] int local_world_size() const { return trun_local_world_size(handle()); }
  [[nodiscard]] int node_rank() const { return trun_node_rank(handle()); }
  [[nodiscard]] int attempt() const { return trun_attempt(handle()); }
  [[nodiscard]] bool is_main() const { return trun_is_main(handle()) != 0; }
  [[nodiscard]] std::string backend() const { return trun_backend_name(handle()); }
  [[nodiscard]] std::optional<int> device() const {
    const int index = trun_device(handle());
    return index < 0 ? std::nullopt : std::optional(index);
  }

  void barrier(const std::string& name = "", const Options& options = {}) const {
    call(trun_barrier, options, name.c_str());
  }
  /// This rank's part of a save is complete. Returns once the files may be changed again.
  void checkpoint(const Options& options = {}) const { call(trun_checkpoint, options); }
  [[nodiscard]] std::string broadcast_object(std::string_view bytes, int root = 0,
                                             const Options& options = {}) const {
    return collect(trun_broadcast_object, options, bytes, root).front();
  }
  /// Empty on all but the root.
  [[nodiscard]] std::vector<std::string> gather_object(std::string_view bytes, int root = 0,
                                                       const Options& options = {}) const {
    return collect(trun_gather_object, options, bytes, root);
  }
  [[nodiscard]] std::vector<std::string> allgather_object(std::string_view bytes,
                                                          const Options& options = {}) const {
    return collect(trun_allgather_object, options, bytes);
  }
  /// Throws MismatchError unless all ranks give the same bytes.
  void consensus(std::string_view bytes, const Options& options = {}) const {
    call(trun_consensus, options, std::data(bytes), bytes.size(), nullptr);
  }
  /// Returns what `reduce` makes of the vector of every rank's bytes.
  template <class Reduce, class = std::invoke_result_t<Reduce, std::vector<std::string>>>
  [[nodiscard]] auto consensus(std::string_view bytes, Reduce reduce,
                               const Options& options = {}) const {
    return reduce(collect(trun_consensus, options, bytes));
  }

  template <class T>
  void allreduce(T* data, std::size_t count, Op op = Op::sum, const Options& options = {}) const {
    allreduce(data, data, count, op, options);
  }
  /// In place, on a vector, an array or a span.
  template <class Range, class = decltype(std::size(std::declval<Range&>()))>
  void allreduce(Range&& data, Op op = Op::sum, const Options& options = {}) const {
    allreduce(std::data(data), std::size(data), op, options);
  }
  template <class T>
  void allreduce(const T* input, T* output, std::size_t count, Op op = Op::sum,
                 const Options& options = {}) const {
    call(trun_allreduce, options, input, output, count, type_of<T>(), static_cast<trun_op>(op));
  }
  template <class T>
  void broadcast(T* data, std::size_t count, int root = 0, const Options& options = {}) const {
    call(trun_broadcast, options, data, data, count, type_of<T>(), root);
  }
  template <class T>
  void reduce(T* data, std::size_t count, Op op = Op::sum, int root = 0,
              const Options& options = {}) const {
    call(trun_reduce, options, data, data, count, type_of<T>(), static_cast<trun_op>(op), root);
  }
  /// In these three, `count` is that of one rank's part.
  template <class T>
  void allgather(const T* input, T* output, std::size_t count, const Options& options = {}) const {
    call(trun_allgather, options, input, output, count, type_of<T>());
  }
  template <class T>
  void reduce_scatter(const T* input, T* output, std::size_t count, Op op = Op::sum,
                      const Options& options = {}) const {
    call(trun_reduce_scatter, options, input, output, count, type_of<T>(),
         static_cast<trun_op>(op));
  }
  template <class T>
  void alltoall(const T* input, T* output, std::size_t count, const Options& options = {}) const {
    call(trun_alltoall, options, input, output, count, type_of<T>());
  }
  template <class T>
  void send(const T* data, std::size_t count, int to, const Options& options = {}) const {
    call(trun_send, options, data, count, type_of<T>(), to);
  }
  template <class T>
  void recv(T* data, std::size_t count, int from, const Options& options = {}) const {
    call(trun_recv, options, data, count, type_of<T>(), from);
  }
  template <class T>
  void sendrecv(const T* input, T* output, std::size_t count, int to, int from,
                const Options& options = {}) const {
    call(trun_sendrecv, options, input, output, count, type_of<T>(), to, from);
  }

  /// Waits for the queued calls, and throws their error.
  void synchronize(const Options& options = {}) const { call(trun_synchronize, options); }
  /// Returns the ncclComm_t of all ranks, which the Worker still owns.
  [[nodiscard]] ::ncclComm* nccl_comm() const {
    void* comm = nullptr;
    check(trun_nccl_comm(handle(), &comm));
    return static_cast<::ncclComm*>(comm);
  }

 private:
  friend class ShuffleLoader;

  struct Free {
    void operator()(trun_worker* worker) const {
      std::uncaught_exceptions() > 0 ? trun_worker_abort(worker) : trun_worker_close(worker);
    }
    void operator()(trun_bytes_list* list) const { trun_bytes_list_free(list); }
  };

  static double seconds_of(const std::optional<Seconds>& timeout) {
    if (!timeout) return 0;
    return timeout->count() == 0 ? HUGE_VAL : timeout->count();
  }

  static void check(trun_status status) {
    if (status == TRUN_OK) return;
    std::size_t count = 0;
    const int* first = trun_error_ranks(&count);
    const std::vector<int> ranks(first, first + count);
    const std::string message = trun_error_message();
    if (status == TRUN_ERROR_TIMEOUT) throw TimeoutError(status, message, ranks);
    if (status == TRUN_ERROR_MISMATCH) throw MismatchError(status, message, ranks);
    if (status == TRUN_ERROR_PEER) throw PeerError(status, message, ranks);
    throw Error(status, message, ranks);
  }

  template <class Function, class... Arguments>
  void call(Function function, const Options& options, Arguments... arguments) const {
    const trun_call_options plain{sizeof plain,   seconds_of(options.timeout),
                                  options.stream, TRUN_MEMORY_AUTO,
                                  nullptr,        options.wait ? 0 : 1};
    check(function(handle(), arguments..., &plain));
  }

  template <class Function, class... Arguments>
  std::vector<std::string> collect(Function function, const Options& options,
                                   std::string_view bytes, Arguments... arguments) const {
    trun_bytes_list* list = nullptr;
    call(function, options, std::data(bytes), bytes.size(), arguments..., &list);
    const std::unique_ptr<trun_bytes_list, Free> owner(list);
    std::vector<std::string> items(trun_bytes_list_count(list));
    for (std::size_t index = 0; index < items.size(); ++index) {
      std::size_t size = 0;
      const void* data = trun_bytes_list_item(list, index, &size);
      items[index].assign(static_cast<const char*>(data), size);
    }
    return items;
  }

  std::unique_ptr<trun_worker, Free> handle_;
};

}  // namespace v1
}  // namespace trun

#include "loader.hpp"
#include "pool.hpp"
