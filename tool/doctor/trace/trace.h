/* What one process did, as far as the doctor understands it. Times are in nanoseconds. */
#ifndef TR_TOOL_DOCTOR_TRACE_TRACE_H
#define TR_TOOL_DOCTOR_TRACE_TRACE_H

#include "base/options.h"
#include "base/util.h"
#include "tool/doctor/index.h"
#include "tool/doctor/kind.h"

#define TR_TRACE_MAX_EVENTS 50000000
#define TR_TRACE_MAX_NAME 4096
#define TR_TRACE_MAX_WARNINGS 6

typedef struct tr_event {
    double start, end;
    uint64_t size; /* a copy's or a memset's bytes, a kernel's blocks; 0 if unknown */
    uint32_t name; /* in the trace's texts */
    uint32_t track;
    uint32_t correlation; /* ties work to the call that issued it; dense, or TR_NONE */
    uint8_t kind;         /* a tr_kind */
    bool pageable;
} tr_event;

typedef enum tr_stream_order {
    TR_STREAM_NON_BLOCKING, /* as PyTorch's are, whose traces do not say */
    TR_STREAM_BLOCKING,
    TR_STREAM_LEGACY,
} tr_stream_order;

/* A host thread or a stream. */
typedef struct tr_track {
    bool is_stream;
    int64_t id;
    uint32_t device;
    tr_stream_order order;
} tr_track;

/* What is known about a call apart from its own event. Each is TR_NONE where it is not. */
typedef struct tr_operands {
    uint32_t stream; /* a track */
    uint32_t event;  /* a CUDA event; dense */
    uint32_t site;   /* in the trace's texts: a place in the code, or an operator */
    uint32_t line;   /* in the trace's texts: "FILE:NUMBER" in the user's Python code */
} tr_operands;

#define TR_NO_OPERANDS ((tr_operands){TR_NONE, TR_NONE, TR_NONE, TR_NONE})

/* Zero stands for unknown. */
typedef struct tr_gpu {
    int64_t compute_major, compute_minor;
    int64_t multiprocessors;
    int64_t copy_engines;
    int64_t link_bytes_per_second;
    bool integrated;
} tr_gpu;

typedef struct tr_trace {
    const char *name;
    TR_LIST(tr_event) events; /* by their start, the first at 0 */
    TR_LIST(tr_track) tracks;
    TR_LIST(tr_operands) operands; /* by correlation */
    tr_index texts;
    size_t cuda_event_count;
    tr_gpu gpus[TR_MAX_DEVICES];
    bool launches_block; /* CUDA_LAUNCH_BLOCKING was set */
    bool is_python;
    char warnings[TR_TRACE_MAX_WARNINGS][160];
    size_t warning_count;
} tr_trace;

/* Reads the recorder's traces and the PyTorch profiler's. What is cut off or damaged is read as far
 * as it goes, with a warning in the trace. Reports a failure. `path` must outlive the trace. */
bool tr_trace_read(const char *path, tr_trace *trace);
void tr_trace_free(tr_trace *trace);

/* Frees the bulk of it. The name, the texts and the warnings stay. */
void tr_trace_drop_events(tr_trace *trace);

void tr_trace_warn(tr_trace *trace, const char *format, ...) TR_PRINTF(2);

static inline tr_operands tr_trace_operands(const tr_trace *trace, const tr_event *call)
{
    return call->correlation == TR_NONE ? TR_NO_OPERANDS : trace->operands.items[call->correlation];
}

#endif
