/* What each kind of memory is on a device, and which suits a usage. Pure functions. */
#ifndef TR_MEMORY_KIND_H
#define TR_MEMORY_KIND_H

#include <tailrace/buffer.h>

#include "backend/backend.h"

/* The kind of memory that Tailrace did not allocate. */
tailrace_memory_kind tr_kind_of_space(tr_space space);

typedef struct tr_kind_choice {
    tailrace_memory_kind kind;
    const char *reason; /* a sentence */
} tr_kind_choice;

tr_kind_choice tr_kind_choose(const tailrace_device_info *device, unsigned usage);

/* Why the device lacks the kind; NULL if it has it. */
const char *tr_kind_lacking(const tailrace_device_info *device, tailrace_memory_kind kind);

/* Whether acquiring the kind for the GPU gives the memory itself, and not a copy on the device. */
bool tr_kind_gpu_works_in_place(const tailrace_device_info *device, tailrace_memory_kind kind);

typedef enum tr_caching {
    TR_NO_ACCESS,
    TR_UNCACHED,
    TR_CACHED,
} tr_caching;

tr_caching tr_kind_cpu_caching(const tailrace_device_info *device, tailrace_memory_kind kind);
tr_caching tr_kind_gpu_caching(const tailrace_device_info *device, tailrace_memory_kind kind);

#endif
