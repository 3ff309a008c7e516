/* What the PyTorch profiler's operators and Python calls tell of the CUDA calls inside them. */
#ifndef TR_TOOL_DOCTOR_TRACE_STACKS_H
#define TR_TOOL_DOCTOR_TRACE_STACKS_H

#include "tool/doctor/trace/trace.h"

typedef struct tr_source_line {
    const char *file; /* need not end after its length */
    int file_length;
    int64_t number; /* 0 if there is no line */
} tr_source_line;

/* The user's line, if any, for what happens inside a Python call. `name` is such as
 * "train.py(12): step", and `caller` is such as "train.py:30", or empty. */
tr_source_line tr_stacks_line(const char *name, const char *caller);

/* Gives each call the line and the operator that it is inside. Only the outermost operators stay
 * among the events, which must be in order, and no Python call. False if memory runs out. */
bool tr_stacks_fold(tr_trace *trace);

#endif
