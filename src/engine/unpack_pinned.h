/* Unpacking chunks that lie in pinned memory, with no work for the CPU. */
#ifndef TR_ENGINE_UNPACK_PINNED_H
#define TR_ENGINE_UNPACK_PINNED_H

#include "backend/backend.h"
#include "kernels/unpack.h"

/* Only enqueues. `memory` starts with the list of `count` chunks, which are stored after it in
 * their order. Fails as tr_unpack_enqueue does. */
tailrace_status tr_unpack_pinned(const tr_scope *scope, void *dst, const char *memory, size_t count,
                                 void *stream);

#endif
