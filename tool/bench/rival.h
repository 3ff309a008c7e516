/* What a program does without Tailrace: it calls the driver, or memcpy where there is no GPU.
 * The thread needs a current context. Each function reports its own failure. */
#ifndef TR_TOOL_BENCH_RIVAL_H
#define TR_TOOL_BENCH_RIVAL_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/tailrace.h>

/* Starts the back end, and gives the thread its device's context. */
bool tr_rival_start(tailrace_device_info *device);

/* Whether the driver is the simulated one, whose speed means nothing. */
bool tr_rival_is_simulated(void);

/* cudaMemcpy, and cudaMemcpyAsync on the default stream. */
bool tr_rival_copy(void *dst, const void *src, size_t bytes);
bool tr_rival_copy_async(void *dst, const void *src, size_t bytes);

/* cudaMemcpy2D. */
bool tr_rival_copy_2d(void *dst, size_t dst_pitch, const void *src, size_t src_pitch, size_t width,
                      size_t rows);

/* cudaHostAlloc, which gives NULL on failure, and cudaFreeHost. */
void *tr_rival_pin(size_t bytes);
void tr_rival_unpin(void *memory);
bool tr_rival_is_pinned(const void *address);

/* Pins `host`, which is one of the two sides, copies, and unpins it. */
bool tr_rival_copy_registered(void *dst, const void *src, size_t bytes, void *host);

/* Reports a failure, and gives NULL. */
tailrace_buffer *tr_bench_buffer(tailrace_memory_kind kind, size_t bytes);

bool tr_bench_trim_pools(void);

#endif
