/* Writes that bypass the page cache. For a file that will be flushed anyway they save a copy, and
 * leave in the cache what the program reads. */
#ifndef TR_FILE_DIRECT_WRITE_H
#define TR_FILE_DIRECT_WRITE_H

#include <tailrace/file.h>

#include "engine/section.h"

/* A write holds this many chunks at most, so that the disk has work while one is being filled. */
#define TR_DIRECT_CHUNKS 4

/* Where the bytes come from. The file is cut into chunks from its offset 0, and they are taken and
 * given back in order, on the writing thread. */
typedef struct tr_chunk_source {
    size_t chunk_bytes; /* a power of two, and at least TR_FILE_SECTOR */
    /* Sets `chunk->staged` to host memory that has those bytes and starts on a page. If they are
     * not there yet it may leave that NULL, unless the write has nothing else to wait for. */
    tailrace_status (*take)(void *context, tr_section *chunk, bool must_wait);
    tailrace_status (*give_back)(void *context, tr_section chunk);
    void *context;
} tr_chunk_source;

/* Whether the file was made here to be durable, and so many bytes are worth it. */
bool tr_file_may_write_direct(const tailrace_file *file, size_t bytes);

/* Writes such a file from `start` to `end`. What the file system refuses to take directly is
 * written in the ordinary way. After a failure no chunk is in use, but not all have been given
 * back. */
tailrace_status tr_file_write_direct(tailrace_file *file, size_t start, size_t end,
                                     const tr_chunk_source *source);

#endif
