/* Limits on what the process may map, as `ulimit -v` and `ulimit -d` set them. */
#ifndef TR_TOOL_OPS_ADDRESS_SPACE_H
#define TR_TOOL_OPS_ADDRESS_SPACE_H

#include <stddef.h>

/* How many more bytes can be mapped, or SIZE_MAX if neither limit is set. */
size_t tr_address_space_left(void);

#endif
