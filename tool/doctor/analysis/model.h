/* A trace as causes and effects: what each call and each piece of work waited for, and what it cost
 * apart from waiting. A rule edits the model as its fix would edit the program, and a replay tells
 * what that saves. Times are in nanoseconds. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_MODEL_H
#define TR_TOOL_DOCTOR_ANALYSIS_MODEL_H

#include <math.h>

#include "tool/doctor/trace/trace.h"

#define TR_MICROSECOND 1e3
#define TR_MILLISECOND 1e6

/* What it costs the host to issue work without waiting for it. */
#define TR_ISSUE_COST (5 * TR_MICROSECOND)

typedef enum tr_wait {
    TR_WAIT_NONE,
    TR_WAIT_OWN_WORK,
    TR_WAIT_STEP, /* the step in `needs` */
    TR_WAIT_STREAM,
    TR_WAIT_DEVICE,
} tr_wait;

/* The engines of a GPU run at the same time. Work on one engine takes turns. */
typedef enum tr_engine {
    TR_ENGINE_COMPUTE,
    TR_ENGINE_UPLOAD,
    TR_ENGINE_DOWNLOAD,
    TR_ENGINE_COUNT,
} tr_engine;

/* A call, with the work that it issues. A call that issues more has a step for each. */
typedef struct tr_step {
    /* On the host: */
    float gap;    /* of the program's own work, since the step that it follows returned */
    float before; /* in the call, until its work is issued */
    float after;  /* in the call, once the wait is over; negative if it returns a little early */
    /* On the GPU: */
    float lag; /* from when the work could start */
    float length;
    float load; /* for how much of the length it keeps others off its engine */

    uint32_t call, work;          /* events; there may be no work */
    uint32_t follows;             /* a step, or TR_NONE */
    uint32_t needs;               /* a step whose work must be done first, or TR_NONE */
    uint32_t thread;              /* a track */
    uint32_t stream;              /* a track, or TR_NONE */
    uint32_t line;                /* of Python, that is to blame for it: a text, or TR_NONE */
    uint16_t faults;              /* a bit for each rule that has changed it */
    uint8_t call_kind, work_kind; /* each a tr_kind */
    uint8_t wait;                 /* a tr_wait: what the host waits for */
    uint8_t device;
    bool pageable;
    bool queued_behind; /* it needs that step only because the two share a hardware queue */
} tr_step;

typedef struct tr_model {
    const tr_trace *trace;
    tr_step *steps; /* in the order of their calls; a step refers only to earlier ones */
    size_t count;
    size_t first_work, last_work; /* steps; only set if `work_count` is */
    size_t work_count;
    double start, end; /* of all the GPU work in the trace */
} tr_model;

/* False if memory runs out. Work whose call is not in the trace is left out. */
bool tr_model_build(const tr_trace *trace, tr_model *model);

/* The second half of building: fills in what each step waited for, and its costs. */
bool tr_model_explain(tr_model *model);

void tr_model_free(tr_model *model);

static inline const tr_event *tr_model_event(const tr_model *model, uint32_t event)
{
    return &model->trace->events.items[event];
}

/* A call, cut to the time from the first GPU work to the last. What lies outside, such as the wait
 * for CUDA to start, is not part of the time that is reported, so no fix may gain it. */
static inline tr_event tr_model_call(const tr_model *model, uint32_t event)
{
    tr_event call = *tr_model_event(model, event);
    call.start = fmin(fmax(call.start, model->start), model->end);
    call.end = fmin(fmax(call.end, model->start), model->end);
    return call;
}

static inline tr_stream_order tr_model_order(const tr_model *model, const tr_step *step)
{
    return step->stream == TR_NONE ? TR_STREAM_NON_BLOCKING
                                   : model->trace->tracks.items[step->stream].order;
}

static inline tr_engine tr_engine_of(tr_kind work)
{
    if (work == TR_WORK_UPLOAD)
        return TR_ENGINE_UPLOAD;
    return work == TR_WORK_DOWNLOAD ? TR_ENGINE_DOWNLOAD : TR_ENGINE_COMPUTE;
}

/* The engine that the work really takes: with one copy engine, the directions share it. */
static inline tr_engine tr_model_engine(const tr_model *model, const tr_step *step)
{
    const tr_engine engine = tr_engine_of(step->work_kind);
    const bool shared = model->trace->gpus[step->device].copy_engines == 1;
    return engine == TR_ENGINE_DOWNLOAD && shared ? TR_ENGINE_UPLOAD : engine;
}

#endif
