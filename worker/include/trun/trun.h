/* trun's worker library: a rank's identity and its collectives. docs/library.md is the manual.
 *
 * A worker takes one call at a time, in the process that made it. A call returns when its work
 * is done, unless it has `no_wait`. All ranks make the same collective calls in the same order. */
#ifndef TRUN_TRUN_H
#define TRUN_TRUN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TRUN_API __attribute__((visibility("default")))

/* NOLINTBEGIN(readability-identifier-naming,performance-enum-size): these follow C's habits. */

typedef enum trun_status {
  TRUN_OK = 0,
  TRUN_ERROR_USAGE = 1,       /* A bad argument or environment. */
  TRUN_ERROR_TIMEOUT = 2,     /* trun_error_ranks gives the absent ranks. */
  TRUN_ERROR_MISMATCH = 3,    /* Ranks disagree on the call. */
  TRUN_ERROR_PEER = 4,        /* Another rank, or the job, is gone. */
  TRUN_ERROR_BACKEND = 5,     /* A host lacks what the back end needs, or NCCL failed. */
  TRUN_ERROR_INTERRUPTED = 6, /* The `interrupted` callback ended a wait. */
  TRUN_ERROR_SYSTEM = 7,
  TRUN_ERROR_TASK = 8 /* A pool's task failed. */
} trun_status;

typedef enum trun_backend {
  TRUN_BACKEND_AUTO = 0, /* NCCL, from its first use, if every rank has a GPU of its own. */
  TRUN_BACKEND_CPU = 1,
  TRUN_BACKEND_NCCL = 2
} trun_backend;

/* Types and operations have NCCL's numbers. */
typedef enum trun_type {
  TRUN_INT8 = 0,
  TRUN_UINT8 = 1,
  TRUN_INT32 = 2,
  TRUN_UINT32 = 3,
  TRUN_INT64 = 4,
  TRUN_UINT64 = 5,
  TRUN_FLOAT16 = 6,
  TRUN_FLOAT32 = 7,
  TRUN_FLOAT64 = 8,
  TRUN_BFLOAT16 = 9
} trun_type;

typedef enum trun_op {
  TRUN_SUM = 0,
  TRUN_PROD = 1,
  TRUN_MAX = 2,
  TRUN_MIN = 3,
  TRUN_AVG = 4
} trun_op;

typedef enum trun_memory {
  TRUN_MEMORY_AUTO = 0, /* On a rank with a GPU, the driver is asked. */
  TRUN_MEMORY_HOST = 1,
  TRUN_MEMORY_GPU = 2
} trun_memory;

/* An option struct starts with its own size, so that it can grow. Zero is each field's default,
 * and NULL stands for all defaults. */
typedef struct trun_worker_options {
  size_t size;
  trun_backend backend;
  double timeout; /* Seconds, for its making and every call. 0: the job's. INFINITY: none. */
  int (*interrupted)(void* context); /* Asked during long waits; nonzero ends the wait. */
  void* context;
  const char* python_path; /* Folders that may hold nvidia/nccl/lib, a colon between each two. */
} trun_worker_options;

typedef struct trun_call_options {
  size_t size;
  double timeout; /* Seconds. 0: the worker's. INFINITY: none. */
  void* stream;   /* The cudaStream_t on which GPU memory is ready, and is to be used. */
  trun_memory memory;
  void* output_stream; /* If the output is in use on another stream: that one. */
  /* Nonzero: a call on GPU memory is only queued on the stream, and the ranks do not compare their
   * calls first. Every rank of the call must choose alike. See trun_synchronize. */
  int no_wait;
} trun_call_options;

typedef struct trun_worker trun_worker;
typedef struct trun_bytes_list trun_bytes_list;

/* NOLINTEND(readability-identifier-naming,performance-enum-size) */

TRUN_API const char* trun_version(void);

/* Of this thread's last failed call, and valid until its next one. */
TRUN_API const char* trun_error_message(void);
TRUN_API const int* trun_error_ranks(size_t* count);

/* Waits for all ranks to do the same. Outside a job, the worker is rank 0 of 1. */
TRUN_API trun_status trun_worker_create(const trun_worker_options* options, trun_worker** worker);
/* Frees the worker, unless another call on it is running. Does nothing for NULL, or in a fork. */
TRUN_API trun_status trun_worker_close(trun_worker* worker);
/* The same for a rank that is failing: it waits neither for queued calls nor for NCCL to deliver.
 */
TRUN_API trun_status trun_worker_abort(trun_worker* worker);

TRUN_API int trun_rank(const trun_worker* worker);
TRUN_API int trun_world_size(const trun_worker* worker);
TRUN_API int trun_local_rank(const trun_worker* worker);
TRUN_API int trun_local_world_size(const trun_worker* worker);
TRUN_API int trun_node_rank(const trun_worker* worker);
TRUN_API int trun_attempt(const trun_worker* worker);
TRUN_API int trun_is_main(const trun_worker* worker);
TRUN_API int trun_device(const trun_worker* worker); /* Its GPU's CUDA index, or -1. */
TRUN_API const char* trun_backend_name(const trun_worker* worker); /* "cpu" or "nccl". */

/* ---- Through the rendezvous: for small things, at most 256 MiB over all ranks. ---- */

TRUN_API trun_status trun_barrier(trun_worker* worker, const char* name,
                                  const trun_call_options* options);
/* Says that this rank's part of a save is complete. It returns once all ranks have said so, and the
 * job's checkpoint folder may be changed again. */
TRUN_API trun_status trun_checkpoint(trun_worker* worker, const trun_call_options* options);
/* Every rank gets a list of one item: the root's. */
TRUN_API trun_status trun_broadcast_object(trun_worker* worker, const void* data, size_t size,
                                           int root, trun_bytes_list** result,
                                           const trun_call_options* options);
/* The root gets an item for each rank, and the others an empty list. */
TRUN_API trun_status trun_gather_object(trun_worker* worker, const void* data, size_t size,
                                        int root, trun_bytes_list** result,
                                        const trun_call_options* options);
TRUN_API trun_status trun_allgather_object(trun_worker* worker, const void* data, size_t size,
                                           trun_bytes_list** result,
                                           const trun_call_options* options);
/* With a `result`, collects every rank's bytes for the caller to reduce. With NULL, they must all
 * be equal, or the error names the ranks that differ. */
TRUN_API trun_status trun_consensus(trun_worker* worker, const void* data, size_t size,
                                    trun_bytes_list** result, const trun_call_options* options);

TRUN_API size_t trun_bytes_list_count(const trun_bytes_list* list);
TRUN_API const void* trun_bytes_list_item(const trun_bytes_list* list, size_t index, size_t* size);
TRUN_API void trun_bytes_list_free(trun_bytes_list* list);

/* ---- On buffers. `count` is in elements. ----
 * Input and output are apart, or in place: equal, or the smaller is the rank's own part of the
 * larger. Alltoall and sendrecv do not work in place. */

TRUN_API trun_status trun_allreduce(trun_worker* worker, const void* input, void* output,
                                    size_t count, trun_type type, trun_op op,
                                    const trun_call_options* options);
/* Only the root's input is read. */
TRUN_API trun_status trun_broadcast(trun_worker* worker, const void* input, void* output,
                                    size_t count, trun_type type, int root,
                                    const trun_call_options* options);
/* Only the root's output is written. */
TRUN_API trun_status trun_reduce(trun_worker* worker, const void* input, void* output, size_t count,
                                 trun_type type, trun_op op, int root,
                                 const trun_call_options* options);
/* The output holds `count` for each rank. */
TRUN_API trun_status trun_allgather(trun_worker* worker, const void* input, void* output,
                                    size_t count, trun_type type, const trun_call_options* options);
/* The input holds `count` for each rank. */
TRUN_API trun_status trun_reduce_scatter(trun_worker* worker, const void* input, void* output,
                                         size_t count, trun_type type, trun_op op,
                                         const trun_call_options* options);
/* Both hold `count` for each rank. */
TRUN_API trun_status trun_alltoall(trun_worker* worker, const void* input, void* output,
                                   size_t count, trun_type type, const trun_call_options* options);

/* Messages between two ranks keep their order. A send may wait for its receive. */
TRUN_API trun_status trun_send(trun_worker* worker, const void* input, size_t count, trun_type type,
                               int to, const trun_call_options* options);
TRUN_API trun_status trun_recv(trun_worker* worker, void* output, size_t count, trun_type type,
                               int from, const trun_call_options* options);
/* Both at once, so that a ring of ranks cannot deadlock. */
TRUN_API trun_status trun_sendrecv(trun_worker* worker, const void* input, void* output,
                                   size_t count, trun_type type, int to, int from,
                                   const trun_call_options* options);

/* Waits for the calls that had `no_wait`, and returns their error. Until then their results may be
 * wrong, even if the stream is done. It also waits for graphs and NCCL calls of the program's own
 * on `options->stream`. It involves no other rank. */
TRUN_API trun_status trun_synchronize(trun_worker* worker, const trun_call_options* options);
/* Gives the ncclComm_t of all ranks, which is non-blocking unless NCCL_COMM_BLOCKING is 1. The
 * worker frees it when it closes or breaks. If NCCL has not started, all ranks must call this. */
TRUN_API trun_status trun_nccl_comm(trun_worker* worker, void** comm);

#ifdef __cplusplus
}
#endif

#include "loader.h"
#include "pool.h"

#endif
