/* The kernel that unpacks floats. kernels/unpack_layout.h says how a chunk is stored. */
#ifndef TR_KERNELS_UNPACK_H
#define TR_KERNELS_UNPACK_H

#include <tailrace/status.h>

#include "kernels/portable.h"

/* Of the original bytes. Only whole chunks are packed. */
#define TR_PACKED_CHUNK_BYTES 32768

/* A stored chunk starts at a multiple of this, and is a multiple of it long. */
#define TR_PACKED_ALIGNMENT 128

#define TR_UNPACK_THREADS 512

typedef enum tr_pack_format {
    TR_PACK_PLAIN, /* the original bytes */
    TR_PACK_BFLOAT16,
    TR_PACK_FLOAT16,
    TR_PACK_FLOAT32,
} tr_pack_format;

typedef struct tr_packed_chunk {
    uint64_t from;         /* where it is stored, in bytes from the argument's `src` */
    uint64_t to;           /* where it is unpacked to, in bytes from the argument's `dst` */
    uint32_t stored_bytes; /* at most TR_PACKED_CHUNK_BYTES */
    uint8_t format;        /* a tr_pack_format */
    uint8_t base;          /* the highest exponent that has a short code */
} tr_packed_chunk;

/* The chunks and their list are in mapped host memory as a rule, and are read once. */
typedef struct tr_unpack_argument {
    uintptr_t dst; /* with a chunk's `to`, a device address of any alignment */
    const char *src;
    const tr_packed_chunk *chunks;
    size_t count; /* with 0, one block is launched, and does nothing */
} tr_unpack_argument;

/* The same work on the CPU, for one chunk. `dst` may have any alignment. */
void tr_unpack_chunk(void *dst, const void *stored, const tr_packed_chunk *chunk);

/* Fails as tr_builtin_launch does. */
tailrace_status tr_unpack_enqueue(const tr_unpack_argument *argument, void *stream);

#endif
