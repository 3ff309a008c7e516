/* One thread's reads of bytes that lie in a file with strides. */
#ifndef TR_FILE_GATHER_H
#define TR_FILE_GATHER_H

#include <tailrace/file.h>

#include "copy/half.h"
#include "engine/transfer.h"
#include "file/descriptors.h"

/* A layout has addresses, so an offset in a file stands in it as one that is never NULL. */
static inline char *tr_offset_as_address(uint64_t offset)
{
    return (char *)(uintptr_t)(offset + 1);
}

static inline uint64_t tr_address_as_offset(const char *address)
{
    return (uintptr_t)address - 1;
}

/* Fills a section from the half, whose source is the file and is sorted. The meter is as for
 * tr_file_get. */
tailrace_status tr_file_gather(tailrace_file *file, const tr_half *half, tr_section section,
                               tr_descriptors *descriptors, tr_meter *meter);

#endif
