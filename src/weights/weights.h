/* What the fronts need of streamed weights beyond tailrace/weights.h. */
#ifndef TR_WEIGHTS_WEIGHTS_H
#define TR_WEIGHTS_WEIGHTS_H

#include "backend/backend.h"

/* The `device_bytes` that 0 stands for. */
tailrace_status tr_weights_default_budget(const tr_scope *scope, size_t *bytes);

#endif
