// A rank's program that times queued allreduces beside a bare NCCL loop on the same communicator.
// The two take turns, and rank 0 prints the medians.
#include <algorithm>
#include <bit>
#include <cstdio>

#include "base/clock.hpp"
#include "gpu/loaded/cuda_driver.hpp"
#include "gpu/loaded/nccl_library.hpp"
#include "worker/include/trun/trun.h"

namespace trun {
namespace {

constexpr int rounds = 15;
constexpr double large_ratio_max = 1.03;
constexpr double microseconds_more_max = 3;

void check(trun_status status) {
  if (status != TRUN_OK) throw Error(ErrorCode::system, trun_error_message());
}

struct Microseconds {
  double to_queue = 0;
  double to_finish = 0;
};

class Comparison {
 public:
  Comparison(trun_worker* worker, std::size_t large_bytes)
      : worker_(worker), context_(trun_device(worker)) {
    check(trun_nccl_comm(worker, &communicator_));
    driver_.check(driver_.create_stream(&stream_, CU_STREAM_NON_BLOCKING), "cannot make a stream");
    CUdeviceptr address = 0;
    driver_.check(driver_.allocate(&address, 2 * large_bytes), "cannot allocate");
    input_ = std::bit_cast<std::byte*>(address);
    output_ = input_ + large_bytes;
  }

  /// Returns the median times for one call, of trun and then of NCCL alone.
  std::pair<Microseconds, Microseconds> measure(std::size_t bytes, int calls) {
    const std::size_t count = bytes / sizeof(float);
    auto* const communicator = static_cast<ncclComm_t>(communicator_);
    const trun_call_options queued{sizeof queued, 0, stream_, TRUN_MEMORY_AUTO, nullptr, 1};
    std::vector<Microseconds> ours;
    std::vector<Microseconds> bare;
    for (int round = 0; round < rounds; ++round) {
      ours.push_back(time(calls, [&] {
        check(trun_allreduce(worker_, input_, output_, count, TRUN_FLOAT32, TRUN_SUM, &queued));
      }));
      bare.push_back(time(calls, [&] {
        const ncclResult_t result =
            nccl_.allreduce(input_, output_, count, ncclFloat32, ncclSum, communicator, stream_);
        nccl_.check(result);
        while (result == ncclInProgress && !nccl_.is_idle(communicator)) {
        }
      }));
    }
    return {medians(ours), medians(bare)};
  }

 private:
  Microseconds time(int calls, const auto& call) {
    check(trun_synchronize(worker_, nullptr));
    check(trun_barrier(worker_, "", nullptr));
    const Instant began = Clock::now();
    const auto each = [&] {
      return std::chrono::duration<double, std::micro>(Clock::now() - began).count() / calls;
    };
    for (int made = 0; made < calls; ++made) call();
    const double to_queue = each();
    driver_.check(driver_.await_stream(stream_), "the GPU failed");
    return {to_queue, each()};
  }

  static Microseconds medians(std::vector<Microseconds> times) {
    const auto median = [&](double Microseconds::* field) {
      std::ranges::sort(times, {}, field);
      return times[times.size() / 2].*field;
    };
    return {median(&Microseconds::to_queue), median(&Microseconds::to_finish)};
  }

  trun_worker* worker_;
  CudaContext context_;
  CudaContext::Scope scope_{context_};
  const CudaDriver& driver_ = context_.driver();
  NcclLibrary nccl_ = NcclLibrary::load("");
  void* communicator_ = nullptr;
  CUstream stream_ = nullptr;
  std::byte* input_ = nullptr;
  std::byte* output_ = nullptr;
};

void compare(std::size_t large_bytes) {
  trun_worker* worker = nullptr;
  check(trun_worker_create(nullptr, &worker));
  {
    Comparison comparison(worker, large_bytes);
    const auto [small, small_bare] = comparison.measure(1024, 50);
    const auto [large, large_bare] = comparison.measure(large_bytes, 3);
    const double more = small.to_queue - small_bare.to_queue;
    const double ratio = large.to_finish / large_bare.to_finish;
    const std::string report = formatted(
        "queueing 1 KiB: trun {:.2f} us, NCCL {:.2f} us, {:.2f} us more: target {}\n"
        "finishing {}: trun {:.0f} us, NCCL {:.0f} us, ratio {:.3f}: target {}\n",
        small.to_queue, small_bare.to_queue, more, more <= microseconds_more_max ? "met" : "MISSED",
        format_bytes(large_bytes), large.to_finish, large_bare.to_finish, ratio,
        ratio <= large_ratio_max ? "met" : "MISSED");
    if (trun_is_main(worker) != 0) std::fputs(report.c_str(), stdout);
  }
  check(trun_worker_close(worker));
}

}  // namespace
}  // namespace trun

/// The argument is the size of the large buffer in MiB.
int main(int argc, char** argv) try {
  trun::compare((argc > 1 ? std::stoul(argv[1]) : 256) << 20);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
