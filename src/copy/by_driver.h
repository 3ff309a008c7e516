/* A copy whose two sides have been located, and handing it to the driver. */
#ifndef TR_COPY_BY_DRIVER_H
#define TR_COPY_BY_DRIVER_H

#include "backend/backend.h"

typedef struct tr_copy_call {
    const tr_scope *scope;
    tr_copy copy;
    bool blocking; /* as cudaMemcpy, not cudaMemcpyAsync */
    tr_place dst;
    tr_place src;
} tr_copy_call;

/* The driver may still be working on such a copy when its call returns. */
static inline bool tr_is_managed_and_pageable(tr_place a, tr_place b)
{
    return (a.space == TR_SPACE_MANAGED && b.space == TR_SPACE_PAGEABLE) ||
           (a.space == TR_SPACE_PAGEABLE && b.space == TR_SPACE_MANAGED);
}

/* Makes the call that the program would have made without us. A flat copy needs no places. */
tailrace_status tr_call_driver(const tr_copy_call *call);

/* Whether that call is done with pageable memory when it returns. */
bool tr_driver_finishes_with_pageable(const tr_copy_call *call);

/* Makes the call, and waits if that is needed to be done with pageable memory on return. */
tailrace_status tr_copy_by_driver(const tr_copy_call *call);

#endif
