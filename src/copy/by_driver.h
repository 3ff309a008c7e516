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

/* Makes the call that the program would have made without us. A flat copy needs no places. */
tailrace_status tr_call_driver(const tr_copy_call *call);

/* Whether that call is done with pageable memory when it returns. */
bool tr_driver_keeps_our_promise(const tr_copy_call *call);

/* Makes the call, and whatever else our promises need. */
tailrace_status tr_copy_by_driver(const tr_copy_call *call);

#endif
