/* Loops that copy a block with streaming stores: the destination is not read first, and does not
 * stay in the core's cache, where the GPU's reads would have to fetch it from. */
#ifndef TR_BASE_COPY_LOOP_H
#define TR_BASE_COPY_LOOP_H

#include <stdbool.h>
#include <stddef.h>

typedef struct tr_copy_loop {
    const char *name;
    bool (*supported)(void); /* by this CPU and its kernel */
    /* Whole cache lines to an aligned `dst`. NULL for the plain form, which is memcpy. */
    void (*copy_lines)(void *dst, const void *src, size_t lines);
} tr_copy_loop;

/* This build's loops, the preferred first. The last is the plain form; NULL follows it. */
extern const tr_copy_loop *const tr_copy_loops[];

extern const tr_copy_loop tr_copy_loop_plain;

/* The first that is supported. */
const tr_copy_loop *tr_copy_loop_best(void);

/* Copies rows of any width and alignment. */
void tr_copy_loop_run(const tr_copy_loop *loop, char *dst, size_t dst_pitch, const char *src,
                      size_t src_pitch, size_t width, size_t rows);

/* Whether the CPU can push lines from a core's own cache to the shared one, and doing so. That is
 * where the GPU reads and writes them fastest. */
bool tr_cache_can_demote(void);
void tr_cache_demote(const char *start, size_t bytes);

/* Streaming stores are in no order. This puts the thread's before all its later stores. */
void tr_copy_loop_fence(void);

#endif
