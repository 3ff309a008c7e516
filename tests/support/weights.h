/* Bytes that shrink when they are packed. */
#ifndef TR_TESTS_WEIGHTS_H
#define TR_TESTS_WEIGHTS_H

#include "support/support.h"

/* Random floats of a few neighbouring magnitudes, and now and then any bits at all. From malloc. */
char *weight_bytes(size_t bytes, tailrace_dtype dtype, uint64_t seed);

#endif
