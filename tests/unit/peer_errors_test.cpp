// Which errors make a rank a follower. Gloo's and the store's are as PyTorch 2.13 printed them.
#include "orchestrator/job/stderr_tail.hpp"
#include "tests/unit/support.hpp"

namespace trun {
namespace {

SecondaryFailure meaning_of_exception(const std::string& exception) {
  const std::string frames = "Traceback (most recent call last):\n  File \"train.py\", line 9\n";
  return StderrTail(frames + exception + "\n").secondary();
}

TEST_CASE("a library's error about a dead peer makes a rank a follower") {
  for (const char* exception : {
           "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:553] Connection closed "
           "by peer [10.0.0.2]:4001",
           "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:537] Read error "
           "[10.0.0.2]:4001: Connection reset by peer",
           "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, remote process "
           "exited or there was a network error, NCCL version 2.28.9",
           "trun.PeerError: rank 1 has exited",
       }) {
    CHECK_MESSAGE(meaning_of_exception(exception) == SecondaryFailure::peer_gone,
                  std::string(exception));
  }
}

TEST_CASE("a library's error about a silent peer makes a rank a follower") {
  for (const char* exception : {
           "RuntimeError: [../third_party/gloo/gloo/transport/tcp/unbound_buffer.cc:78] Timed out "
           "waiting 3000ms for recv operation to complete",
           "torch.distributed.DistStoreError: wait timeout after 3000ms, keys: "
           "/default_pg/0//cpu//0/1",
           "RuntimeError: Rank 2 successfully reached monitoredBarrier, but received errors while "
           "waiting for send/recv from rank 0.",
       }) {
    CHECK_MESSAGE(meaning_of_exception(exception) == SecondaryFailure::peer_silent,
                  std::string(exception));
  }
}

TEST_CASE("a program's own error is no excuse, whatever it mentions") {
  for (const char* exception : {
           "KeyError: 'NCCL_TIMEOUT'",
           "ValueError: bad nccl timeout",
           "RuntimeError: gloo timeout must be positive",
           "RuntimeError: NCCL timed out while loading my config",
           "RuntimeError: Distributed package doesn't have NCCL built in",
           "TimeoutError: the MPI data server did not answer",
           "AssertionError: trun.PeerError: was expected",
           "ValueError: bad line: [gloo/transport/tcp/pair.cc:553] Connection closed by peer",
           "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, invalid usage",
           "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
       }) {
    CHECK_MESSAGE(meaning_of_exception(exception) == SecondaryFailure::none,
                  std::string(exception));
  }
}

TEST_CASE("a connection that broke may have led anywhere") {
  CHECK(meaning_of_exception("ConnectionResetError: [Errno 104] Connection reset by peer") ==
        SecondaryFailure::connection);
}

}  // namespace
}  // namespace trun
