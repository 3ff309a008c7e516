/* The host's side of streamed weights: where each range is, and how it is sent from there. */
#ifndef TR_WEIGHTS_SOURCE_H
#define TR_WEIGHTS_SOURCE_H

#include <sys/stat.h>

#include <tailrace/packed.h>

#include "backend/backend.h"
#include "weights/plan.h"

typedef enum tr_pinning {
    TR_PIN_NEVER,
    TR_PIN_NEEDLESS, /* it is pinned already, or empty */
    TR_PIN_WRITABLE,
    TR_PIN_READ_ONLY,
    TR_PIN_FILE, /* through a shared mapping of ours */
} tr_pinning;

typedef struct tr_source_file {
    struct tr_source_file *next;
    tailrace_file *file;
    bool ours;
    struct stat facts; /* when it was first seen */
} tr_source_file;

typedef struct tr_source_range {
    tailrace_weight_range given;
    size_t at; /* from the start of its group on the device */
    tr_pinning pinning;
    const tr_source_file *file; /* that has its bytes, also behind a mapping; or NULL */
    uint64_t position;          /* in that file; without one, its address */

    const char *pinned; /* where the GPU can fetch it; or NULL */
    tailrace_packed *packed;
} tr_source_range;

typedef struct tr_source_group {
    tr_source_range *ranges;
    size_t count;
    bool needs_cpu; /* sending it blocks */
} tr_source_group;

typedef struct tr_source {
    tr_source_group *groups;
    tr_group_facts *facts;
    size_t count;
    tr_source_range *ranges;
    size_t range_count;
    tr_source_file *files;

    struct tr_source_pin *pins;
    size_t pinned_bytes; /* packed ranges too */
    size_t packed_bytes;

    /* The lists of a batch, with room for any group. */
    tailrace_copy_range *copies;
    tailrace_file_range *reads;
} tr_source;

/* Checks and copies the groups, and finds out what may be pinned. Close it after a failure too. */
tailrace_status tr_source_open(const tr_scope *scope, const tailrace_weights_options *options,
                               tr_source *source);
void tr_source_close(tr_source *source);

/* Fails if a file of the group has been written to. */
tailrace_status tr_source_check(const tr_source_group *group);

/* Copies a group to `device`. Of the groups that need the CPU, send one at a time. */
tailrace_status tr_source_send(tr_source *source, const tr_source_group *group, char *device,
                               void *stream);

tailrace_status tr_source_read(const tr_source_range *range, void *dst, void *stream);

#endif
