/* Moving a strided array across the link.
 *
 * It crosses dense, in the order in which it lies in the host's memory, so that the CPU never
 * transposes. Where the device wants it otherwise, it passes through scratch memory there, a slab
 * at a time, and a kernel puts it in place. */
#ifndef TR_COPY_ND_CROSS_H
#define TR_COPY_ND_CROSS_H

#include "backend/backend.h"
#include "copy/nd_layout.h"

/* The end that is not `host` is memory of the scope's device. */
tailrace_status tr_nd_cross(const tr_scope *scope, const tr_nd *nd, tr_end host, void *stream);

#endif
