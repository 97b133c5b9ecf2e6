/* trun's task pool: one program, run by `trun pool` as a driver and as many workers. docs/pool.md
 * is the manual, and pool.hpp shows how the calls fit together.
 *
 * No call waits longer than about 0.1 s, unless for a peer to take what it sends; it answers
 * "wait" instead, and is simply made again. A handle belongs to the process that made it. A pool
 * takes calls from any thread; a map or a server takes one at a time. */
#ifndef TRUN_POOL_H
#define TRUN_POOL_H

#include "trun.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming,performance-enum-size): these follow C's habits. */

typedef enum trun_pool_role {
  TRUN_POOL_ALONE = 0, /* Not under `trun pool`: open a pool, and serve it from another thread. */
  TRUN_POOL_DRIVER = 1,
  TRUN_POOL_WORKER = 2
} trun_pool_role;

/* A value may be given as several parts, which the other side gets joined. */
typedef struct trun_part {
  const void* data;
  size_t size;
} trun_part;

typedef struct trun_map_options {
  size_t size;
  const void* shared; /* Copied, and sent to each host once, or if small to each worker. */
  size_t shared_size;
  uint64_t total; /* The number of tasks, for the progress bar. 0: not known. */
  int eager;      /* Nonzero asks for input far ahead, which suits keys and pins best. */
  const trun_part* shared_parts; /* These follow `shared`. */
  size_t shared_part_count;
} trun_map_options;

typedef struct trun_task_options {
  size_t size;
  const void* key; /* Tasks with equal bytes here go to one worker, in order. NULL: no key. */
  size_t key_size;
  const char* host;       /* The only host that may run it. NULL: any. */
  const trun_part* parts; /* These follow the payload. */
  size_t part_count;
} trun_task_options;

typedef enum trun_map_step {
  TRUN_MAP_WAIT = 0,
  TRUN_MAP_SUBMIT = 1, /* There is room: submit one task, or end the input. */
  TRUN_MAP_OUTCOME = 2,
  TRUN_MAP_FINISHED = 3
} trun_map_step;

/* The caller sets `size`. Pointers are valid until the next call on the map. */
typedef struct trun_map_event {
  size_t size;
  trun_map_step step;
  uint32_t attempts; /* This field and the rest are of an outcome. */
  uint64_t index;    /* In the order of submission, from 0. */
  const void* data;  /* The result; or the worker's account of the failure, or trun's. */
  size_t data_size;
  const char* host;
} trun_map_event;

typedef enum trun_server_step {
  TRUN_SERVER_WAIT = 0,
  TRUN_SERVER_TASK = 1,
  TRUN_SERVER_LEAVE = 2 /* Exit with status 0, to be replaced. */
} trun_server_step;

/* The caller sets `size`. Pointers are valid until the task is finished. */
typedef struct trun_server_event {
  size_t size;
  trun_server_step step;
  uint32_t attempt; /* From 0. This field and the rest are of a task. */
  uint64_t map;     /* Tasks with equal numbers here have the same shared value. */
  const void* payload;
  size_t payload_size;
  const void* key; /* NULL without one. */
  size_t key_size;
  const void* shared;
  size_t shared_size;
} trun_server_event;

typedef struct trun_pool trun_pool;
typedef struct trun_map trun_map;
typedef struct trun_server trun_server;
typedef struct trun_hold trun_hold;

/* NOLINTEND(readability-identifier-naming,performance-enum-size) */

TRUN_API trun_pool_role trun_pool_own_role(void);

/* ---- In the driver. A job has one pool. ---- */

TRUN_API trun_status trun_pool_open(trun_pool** pool);
/* Frees the pool. Maps that are still open fail from here on. */
TRUN_API void trun_pool_close(trun_pool* pool);
TRUN_API size_t trun_pool_workers(const trun_pool* pool);
/* NULL past the last worker. */
TRUN_API const char* trun_pool_host(const trun_pool* pool, size_t worker);

TRUN_API trun_status trun_map_open(trun_pool* pool, const trun_map_options* options,
                                   trun_map** map);
/* Copies the payload. Memory stays bounded if each call answers a TRUN_MAP_SUBMIT. */
TRUN_API trun_status trun_map_submit(trun_map* map, const void* payload, size_t size,
                                     const trun_task_options* options);
TRUN_API trun_status trun_map_end_input(trun_map* map);
/* Each task has exactly one outcome. For a failed one the status is TRUN_ERROR_TASK, and the map
 * goes on. TRUN_ERROR_PEER means that no worker is left. */
TRUN_API trun_status trun_map_next(trun_map* map, trun_map_event* event);
/* Frees the map, and drops its tasks that have not begun. */
TRUN_API void trun_map_close(trun_map* map);

/* ---- In a worker. ---- */

/* `pool` is NULL, except for TRUN_POOL_ALONE. */
TRUN_API trun_status trun_server_open(const trun_pool* pool, trun_server** server);
TRUN_API trun_status trun_server_next(trun_server* server, trun_server_event* event);
/* With `failed`, the data is text for the driver's error. After TRUN_ERROR_USAGE, as for a result
 * that is too large, the task is still to be finished. */
TRUN_API trun_status trun_server_finish(trun_server* server, int failed, const void* data,
                                        size_t size);
/* Does the same for a result in parts, which it sends from where they are. */
TRUN_API trun_status trun_server_finish_parts(trun_server* server, const trun_part* parts,
                                              size_t count);
TRUN_API void trun_server_close(trun_server* server);

/* ---- Using bytes in place. ----
 *
 * A hold keeps the bytes of the latest event valid, and lets them be written to, until it is
 * released. It may outlive the map or the server, and any thread may release it. */

TRUN_API trun_status trun_map_hold_result(trun_map* map, trun_hold** hold);
TRUN_API trun_status trun_server_hold_payload(trun_server* server, trun_hold** hold);
TRUN_API trun_status trun_server_hold_shared(trun_server* server, trun_hold** hold);
TRUN_API void trun_hold_release(trun_hold* hold);

#ifdef __cplusplus
}
#endif

#endif
