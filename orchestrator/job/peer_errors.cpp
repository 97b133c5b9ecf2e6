#include "orchestrator/job/peer_errors.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace trun {
namespace {

/// A line matches if it has both texts.
struct Wording {
  SecondaryFailure meaning;
  std::string_view first;
  std::string_view second{};
};

constexpr auto gone = SecondaryFailure::peer_gone;
constexpr auto silent = SecondaryFailure::peer_silent;
constexpr auto broken = SecondaryFailure::connection;

// tests/unit/peer_errors_test.cpp has whole messages, and near misses.
constexpr auto wordings = std::to_array<Wording>({
    // Gloo begins each error with the path of its source file.
    {gone, "gloo/transport/", "] Connection closed by peer"},
    {gone, "gloo/transport/", "Connection reset by peer"},
    {gone, "gloo/transport/", "Broken pipe"},
    {gone, "gloo/transport/", "Connection refused"},
    {gone, "gloo/transport/", "] Socket closed"},
    {silent, "gloo/transport/", "] Timed out waiting "},
    {silent, "gloo/transport/", "Read timeout "},
    {silent, "gloo/transport/", "Write timeout "},
    {silent, "gloo/transport/", "Connect timeout "},
    {silent, "gloo/transport/", "timed out connecting: "},
    {silent, "gloo/transport/", "Connection timed out"},
    {silent, "Application timeout caused pair closure"},
    {silent, " failed to pass monitoredBarrier in "},
    {silent, " successfully reached monitoredBarrier, but received errors"},
    {silent, " timed out in monitoredBarrier after "},
    // These come from PyTorch's store.
    {gone, "Failed to recv, got 0 bytes. Connection was likely closed."},
    {gone, "Failed to send, sent 0 bytes. Connection was likely closed."},
    {gone, "DistNetworkError: ", "Connection reset by peer"},
    {gone, "DistNetworkError: ", "Broken pipe"},
    {silent, "wait timeout after ", "ms, keys: "},
    {silent, "barrier timeout after ", "ms, key: "},
    {silent, "Timed out after ", " seconds waiting for clients. "},
    {silent, "DistStoreError: Socket Timeout"},
    {silent, "The client socket has timed out after ", " while trying to connect to "},
    // These come from NCCL, and from PyTorch's watchdog over it.
    {gone, "remote process exited or there was a network error"},
    {gone, "ncclRemoteError: A call failed"},
    {gone, "socketProgress", "Connection closed by remote peer"},
    {gone, "NCCL communicator was aborted on rank "},
    {silent, "Watchdog caught collective operation timeout: WorkNCCL("},
    {silent, "Received a dump signal due to a collective timeout from "},
    // MPICH prints a stack of errors, each with its function and line.
    {gone, "): Process failed"},
    {gone, ".: Process failed"},
    {gone, ": Process failed, error stack:"},
    {gone, "MPID", ": Communication error with rank "},
    // These come from Open MPI's TCP.
    {gone, "An MPI communication peer process has unexpectedly disconnected."},
    {gone, "mca_btl_tcp_", "Connection reset by peer"},
    {gone, "mca_btl_tcp_", "Broken pipe"},
    {gone, "WARNING: Open MPI failed to TCP connect to a peer MPI process."},
    {gone, "*** An error occurred in Socket closed"},
    // JAX's collectives on CPUs are Gloo's. These come from its coordination service.
    {gone, "Terminating process because the JAX distributed service detected fatal errors."},
    {gone, "The following tasks are unhealthy (stopped sending heartbeats)"},
    {silent, "Barrier timed out. Id: "},
    // The launcher knows what it has told a rank, so these matter only for a rank's subprocess.
    {gone, "trun.PeerError: "},
    {gone, "trun._errors.PeerError: "},
    {silent, "trun.TimeoutError: "},
    {silent, "trun._errors.TimeoutError: "},
    // These are the system's words.
    {broken, "Connection reset by peer"},
    {broken, "Connection refused"},
    {broken, "Broken pipe"},
});

constexpr std::array library_exceptions{"RuntimeError",
                                        "torch.distributed.",
                                        "torch._C._",
                                        "jaxlib.",
                                        "jax.",
                                        "trun.",
                                        "mpi4py.",
                                        "ConnectionResetError",
                                        "BrokenPipeError",
                                        "ConnectionRefusedError"};

}  // namespace

SecondaryFailure classify_error_line(std::string_view line) {
  SecondaryFailure strongest = SecondaryFailure::none;
  for (const Wording& wording : wordings) {
    if (contains(line, wording.first) && contains(line, wording.second)) {
      strongest = std::max(strongest, wording.meaning);
    }
  }
  return strongest;
}

bool may_be_a_peer_error(std::string_view exception_line) {
  // JAX wraps Gloo's errors in a ValueError.
  return exception_line.starts_with("ValueError: UNKNOWN: Gloo ") ||
         std::ranges::any_of(library_exceptions,
                             [&](const char* name) { return exception_line.starts_with(name); });
}

}  // namespace trun
