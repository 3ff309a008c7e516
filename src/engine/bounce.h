/* Passing bytes through ordinary memory, for work that cannot use the pinned ring. */
#ifndef TR_ENGINE_BOUNCE_H
#define TR_ENGINE_BOUNCE_H

#include <tailrace/status.h>

#include "base/util.h"
#include "engine/section.h"

/* This much hides the cost of a call to the driver or the kernel, and stays in the cache. */
#define TR_BOUNCE_BYTES (4 * TR_MIB)

/* Moves one section from its source into `section->staged`, and on to its destination. The memory
 * must be free again on return, also after a failure. A step that meets the end of its source
 * shortens the section, which makes it the last one. */
typedef tailrace_status tr_bounce_step(void *context, tr_section *section);

/* Takes up to `bytes` through a buffer of at most `room` bytes. `moved` may be NULL. */
tailrace_status tr_bounce(size_t bytes, size_t room, tr_bounce_step *step, void *context,
                          size_t *moved);

#endif
