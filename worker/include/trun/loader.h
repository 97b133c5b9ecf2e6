/* The shuffle loader: a new global order every epoch. docs/loader.md is the manual.
 *
 * A loader takes one call at a time, in the process that made it. All ranks create it, and begin
 * its epochs, in the same order. It has links of its own, so its Worker stays free for other calls.
 * Bad data fails with TRUN_ERROR_USAGE, on every rank. */
#ifndef TRUN_LOADER_H
#define TRUN_LOADER_H

#include "trun.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming,performance-enum-size): these follow C's habits. */

/* What becomes of an epoch's last global batch, if it is not full. */
typedef enum trun_tail {
  TRUN_TAIL_PAD = 0,  /* Repeated records fill it. */
  TRUN_TAIL_DROP = 1, /* It is left out. */
  TRUN_TAIL_EXACT = 2 /* The first ranks get it, so ranks can differ by one batch. */
} trun_tail;

typedef enum trun_format {
  TRUN_FORMAT_AUTO = 0, /* By the files' names. */
  TRUN_FORMAT_LINES = 1,
  TRUN_FORMAT_CSV = 2,
  TRUN_FORMAT_NPY = 3,
  TRUN_FORMAT_TAR = 4,
  TRUN_FORMAT_PARQUET = 5, /* Needs a trun_parquet_reader, as the Python package has. */
  TRUN_FORMAT_TOKENS = 6   /* Windows of a raw file of integers, or of a flat .npy. */
} trun_format;

/* Whether a quote at the start of a CSV field makes it run to the closing quote. */
typedef enum trun_quoting {
  TRUN_QUOTING_AUTO = 0, /* It does, but a quote that seems to join whole rows is an error. */
  TRUN_QUOTING_ON = 1,
  TRUN_QUOTING_OFF = 2
} trun_quoting;

/* Records, one after another in `data`. */
typedef struct trun_batch {
  size_t count;
  const uint32_t* sizes;
  const char* data;
  size_t bytes;
} trun_batch;

/* The files in a batch of tar records. */
typedef struct trun_members {
  /* Two for each file: its record's key (empty for all but the record's first file), and the rest
   * of its name after the dot. */
  trun_batch names;
  const uint64_t* spans; /* Two for each file: where in the batch's data it begins, and ends. */
} trun_members;

typedef struct trun_row_group {
  uint64_t offset; /* In the file, for messages. */
  uint64_t bytes;  /* What it counts for in a round. */
  uint64_t rows;
} trun_row_group;

/* Both functions return NULL, or what is wrong. What they give must last until the next call of
 * either. `read` runs on the loader's own thread. */
typedef struct trun_parquet_reader {
  size_t size;
  const char* encoding; /* Names how it turns rows into bytes; equal on all ranks. */
  void* context;
  const char* (*survey)(void* context, const char* path, const trun_row_group** groups,
                        size_t* count, const char** columns);
  const char* (*read)(void* context, const char* path, size_t group, trun_batch* rows);
} trun_parquet_reader;

typedef struct trun_loader_options {
  size_t size;
  const char* const* patterns; /* Files, folders, or patterns with * ? [] ** {a,b} {00..99}. */
  size_t pattern_count;
  uint64_t batch_size; /* Of one rank. */
  uint64_t seed;
  uint64_t round_bytes; /* Over all ranks. 0: 512 MiB. */
  trun_tail tail;
  trun_format format;
  const trun_parquet_reader* parquet;
  int (*interrupted)(void* context); /* Asked during long waits; nonzero ends the wait. */
  void* context;
  trun_quoting quoting;
  /* Lines to pass over at the start of each file of lines or CSV. If both fields are 0, a title
   * above CSV's header is an error. */
  int has_skip_rows;
  uint64_t skip_rows;
  /* The rest is for tokens. */
  const char* dtype;     /* Such as "uint16", little-endian. NULL: as a .npy file says. */
  uint64_t window;       /* Tokens in a record. */
  uint64_t stride;       /* Tokens from one record's start to the next one's. 0: the window. */
  uint64_t header_bytes; /* Before the first token of a raw file. */
} trun_loader_options;

/* The place after a global batch: the same on every rank, and valid at any world size. */
typedef struct trun_loader_state {
  size_t size;
  uint64_t version;
  uint64_t seed;
  uint64_t round_bytes;
  uint64_t data_digest;
  uint64_t epoch;
  uint64_t round;
  uint64_t offset; /* Records of that round that are done. */
  uint64_t round_digest;
} trun_loader_state;

typedef struct trun_loader trun_loader;

/* NOLINTEND(readability-identifier-naming,performance-enum-size) */

/* Waits for all ranks to do the same, and finds and checks the files. */
TRUN_API trun_status trun_loader_create(trun_worker* worker, const trun_loader_options* options,
                                        trun_loader** loader);
/* Frees the loader, unless another call on it is running. Does nothing for NULL, or in a fork. */
TRUN_API trun_status trun_loader_close(trun_loader* loader);

TRUN_API trun_format trun_loader_format(const trun_loader* loader);
/* CSV's header, or the type and shape of a row of .npy or a window of tokens, as in
 * "('<f4', (28,28,))". Else empty. */
TRUN_API const char* trun_loader_header(const trun_loader* loader, size_t* size);
/* Two for each file: its name without the folder that the patterns share, and its path as this
 * rank would open it. They last until the next call of this. */
TRUN_API trun_status trun_loader_files(trun_loader* loader, trun_batch* names);
/* How many batches this rank gets in a whole epoch. For lines and compressed files, all ranks must
 * make the first call, which reads all of the data. */
TRUN_API trun_status trun_loader_batches_per_epoch(trun_loader* loader, uint64_t* batches);

/* Leaves the running epoch and begins another: at its start, or where a state that was just loaded
 * for that epoch says. It does not wait. */
TRUN_API trun_status trun_loader_epoch(trun_loader* loader, uint64_t epoch);
/* The batch lasts until the next call of this; one of no records ends the epoch. `state`, unless
 * NULL, is filled as by trun_loader_save_state. */
TRUN_API trun_status trun_loader_next(trun_loader* loader, trun_batch* batch,
                                      trun_loader_state* state);
/* Of the latest batch, and valid as long as that is. */
TRUN_API trun_status trun_loader_members(trun_loader* loader, trun_members* members);
/* This rank wants no more of the epoch. It still reads for the ranks that do. */
TRUN_API trun_status trun_loader_leave(trun_loader* loader);

/* Set the state's `size` first. */
TRUN_API trun_status trun_loader_save_state(trun_loader* loader, trun_loader_state* state);
/* Leaves the running epoch. Refuses a state of other data, another seed or other round_bytes. */
TRUN_API trun_status trun_loader_load_state(trun_loader* loader, const trun_loader_state* state);

/* For compressed files, these bytes go with the state, and say how far the open files had been
 * read. A state resumes without them too, by reading the epoch up to its place. They last until the
 * loader's next call. */
TRUN_API trun_status trun_loader_save_shards(trun_loader* loader, const char** shards,
                                             size_t* size);
TRUN_API trun_status trun_loader_load_state_with_shards(trun_loader* loader,
                                                        const trun_loader_state* state,
                                                        const char* shards, size_t size);

#ifdef __cplusplus
}
#endif

#endif
