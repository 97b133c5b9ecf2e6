// NCCL, which is loaded at run time so that a rank shares the copy that PyTorch uses.
#pragma once

#include <nccl.h>

#include "gpu/loaded/library.hpp"

namespace trun {

/// The host's own NCCL, of version 2.14 or later.
struct NcclLibrary {
  /// Takes the first of: the one already loaded, TRUN_NCCL_LIBRARY, nvidia/nccl/lib under
  /// `python_path`, the conda environment's, the loader's path, and that of the Python on PATH.
  /// Throws Error.
  [[nodiscard]] static NcclLibrary load(const std::string& python_path);

  /// Asks for a communicator whose calls do not block.
  [[nodiscard]] static ncclConfig_t non_blocking();

  /// Throws Error unless `result` is success, or says that the call is in progress.
  void check(ncclResult_t result) const;
  /// Returns false while a call on `communicator` is in progress. Throws Error if one has failed.
  [[nodiscard]] bool is_idle(ncclComm_t communicator) const;
  /// Returns a text like "2.28.9".
  [[nodiscard]] std::string version_text() const;

  Library library;
  TRUN_BIND(error_string, ncclGetErrorString);
  TRUN_BIND(last_error, ncclGetLastError);
  TRUN_BIND(version, ncclGetVersion);
  TRUN_BIND(unique_id, ncclGetUniqueId);
  TRUN_BIND(init, ncclCommInitRankConfig);
  TRUN_BIND(async_error, ncclCommGetAsyncError);
  TRUN_BIND(finalize, ncclCommFinalize);
  TRUN_BIND(destroy, ncclCommDestroy);
  TRUN_BIND(abort, ncclCommAbort);
  TRUN_BIND(group_start, ncclGroupStart);
  TRUN_BIND(group_end, ncclGroupEnd);
  TRUN_BIND(allreduce, ncclAllReduce);
  TRUN_BIND(broadcast, ncclBroadcast);
  TRUN_BIND(reduce, ncclReduce);
  TRUN_BIND(allgather, ncclAllGather);
  TRUN_BIND(reduce_scatter, ncclReduceScatter);
  TRUN_BIND(send, ncclSend);
  TRUN_BIND(recv, ncclRecv);
};

}  // namespace trun
