/* Turns the entries of a trace file into a trace. They may come in any order. */
#ifndef TR_TOOL_DOCTOR_TRACE_COLLECTOR_H
#define TR_TOOL_DOCTOR_TRACE_COLLECTOR_H

#include "tool/doctor/trace/trace.h"

#define TR_ENTRY_ABSENT INT64_MIN
#define TR_ENTRY_MAX_PROCESS 64

/* One JSON object, with its "args" folded in. A text that it lacks is empty. */
typedef struct tr_entry {
    struct tr_entry_numbers {
        int64_t start, length; /* nanoseconds */
        int64_t thread;
        int64_t device, stream, correlation, bytes, blocks;
        int64_t event, event_stream, event_record;
        int64_t line_id, line;
        int64_t dropped;
        int64_t id, compute_major, compute_minor, multiprocessors, copy_engines, link;
    } numbers;
    char phase[4], category[24], order[16], integrated[8], launch_blocking[8], label[8];
    char process[TR_ENTRY_MAX_PROCESS]; /* tools that merge traces put names here */
    char name[TR_TRACE_MAX_NAME], site[TR_TRACE_MAX_NAME], file[TR_TRACE_MAX_NAME];
} tr_entry;

typedef struct tr_collector {
    tr_trace *trace;

    /* The rest starts as zero. */
    tr_index tracks, correlations, cuda_events, line_ids;
    TR_LIST(uint32_t) lines; /* texts, by the number of an id, which operands hold until the end */
    int64_t origin;
    size_t malformed;                   /* events of a known kind that could not be used */
    size_t unknown_spans;               /* spans of no kind that the doctor knows */
    uint64_t dropped;                   /* by CUPTI */
    char process[TR_ENTRY_MAX_PROCESS]; /* that made the calls */
    bool has_several_processes;
    bool out_of_memory;
} tr_collector;

void tr_collector_add(tr_collector *collector, const tr_entry *entry);
void tr_collector_add_gpu(tr_collector *collector, const tr_entry *entry);

/* Puts the events in order, and frees what the collector holds. */
void tr_collector_finish(tr_collector *collector);

#endif
