/* Fills: by the driver on the device, and by the team on the host. */
#ifndef TR_COPY_FILL_H
#define TR_COPY_FILL_H

#include "backend/backend.h"

/* `fill->stream` may be a tailrace_stream. */
tailrace_status tr_fill_run(const tr_fill *fill);

#endif
