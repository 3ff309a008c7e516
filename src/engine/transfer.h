/* What the team and the link move, whatever it is: one copy, a batch, or ranges of files.
 *
 * A transfer's bytes are numbered from 0. It says how to move a section of them on the CPU, and how
 * to send one over the link; `stage.h` decides when. */
#ifndef TR_ENGINE_TRANSFER_H
#define TR_ENGINE_TRANSFER_H

#include <stdatomic.h>

#include <tailrace/batch.h>

#include "backend/backend.h"
#include "base/copy_loop.h"
#include "base/error.h"
#include "engine/section.h"

/* Tells the program how far a batch has come. A batch may be several transfers. */
typedef struct tr_meter {
    tailrace_progress *progress; /* may be NULL */
    void *user;
    size_t total;
    size_t finished; /* by earlier transfers */
    size_t reported;
} tr_meter;

/* Reads a call's options, which may be NULL. The meter's total starts at 0. */
tailrace_status tr_meter_from_options(const tailrace_batch_options *options, tr_meter *meter,
                                      void **stream);

/* Reports now. Fails with TAILRACE_ERROR_CANCELLED if the program says to stop. */
tailrace_status tr_meter_report(tr_meter *meter, size_t done);

/* Counts `bytes` as finished, and reports if it is time. */
tailrace_status tr_meter_add(tr_meter *meter, size_t bytes);

/* Options for a public call that does the first part of the meter's work. */
tailrace_batch_options tr_meter_options(tr_meter *meter, void *stream);

typedef struct tr_transfer {
    size_t bytes;
    size_t payload; /* those of them that are counted; the rest are gaps */
    bool upload;
    void *stream;
    tr_meter *meter; /* may be NULL */

    /* Fills or drains a section, on any thread. Where both sides are the host's, the section has no
     * staged side, and this moves it all the way. */
    tailrace_status (*on_cpu)(const void *contents, tr_section section, const tr_copy_loop *loop);
    /* Enqueues a section, on the owner's thread. */
    tailrace_status (*on_link)(const void *contents, const tr_backend *backend, tr_section section);
    const void *contents;
} tr_transfer;

/* A transfer that is cut into blocks for the team. */
typedef struct tr_blocks {
    const tr_transfer *transfer;
    size_t bytes_each;
    size_t count;

    atomic_bool failing; /* claims the next two */
    _Atomic tailrace_status status;
    tr_error_text cause;
} tr_blocks;

void tr_blocks_init(tr_blocks *blocks, const tr_transfer *transfer, size_t bytes_each);

tr_section tr_blocks_section(const tr_blocks *blocks, size_t first, size_t count, char *staged);

/* A task of the team. It does nothing once a block has failed. */
void tr_blocks_move(tr_blocks *blocks, size_t block, char *staged, const tr_copy_loop *loop);

/* For the owner, after it has learnt how many blocks are `complete` and before it uses any: gives
 * the first failure, or reports progress. */
tailrace_status tr_blocks_review(tr_blocks *blocks, size_t complete);

#endif
