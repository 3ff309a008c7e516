/* Converting elements on the CPU. */
#ifndef TR_TRANSFORM_CONVERT_H
#define TR_TRANSFORM_CONVERT_H

#include "kernels/convert.h"

/* Whether tailrace/convert.h offers it. False for equal types. */
bool tr_conversion_is_offered(tr_conversion conversion);

/* Converts dense elements, at any alignment, whatever the thread's floating-point modes are. With
 * `streaming`, the stores bypass the cache, and need tr_copy_loop_fence. Fails, naming the value,
 * at an int64 that int32 cannot hold. */
tailrace_status tr_convert(tr_conversion conversion, void *dst, const void *src, size_t count,
                           bool streaming);

/* Sets the message for such a value, and yields its status. */
tailrace_status tr_convert_refuse(int64_t misfit);

/* Reverses the bytes of each `unit`, which is 2, 4, 8, 12 or 16 of them. `dst` may be `src`. */
void tr_swap_bytes(void *dst, const void *src, size_t bytes, size_t unit);

#endif
