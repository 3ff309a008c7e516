/* CUDA's rules for the order of work: each stream in turn, and the legacy default stream against
 * all blocking streams. Steps are entered in the order of their calls. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_ORDER_H
#define TR_TOOL_DOCTOR_ANALYSIS_ORDER_H

#include <math.h>

#include "tool/doctor/analysis/model.h"

/* Starts as zero, but for `streams`. Each time is when the work entered so far is done. */
typedef struct tr_order {
    double *streams; /* by track */
    struct {
        double all, legacy, blocking;
    } devices[TR_MAX_DEVICES];
} tr_order;

/* When all the earlier work that the step's stream must wait for is done. */
static inline double tr_order_ready(const tr_order *order, const tr_model *model,
                                    const tr_step *step)
{
    const double own = order->streams[step->stream];
    switch (tr_model_order(model, step)) {
    case TR_STREAM_LEGACY:
        return fmax(own, order->devices[step->device].blocking);
    case TR_STREAM_BLOCKING:
        return fmax(own, order->devices[step->device].legacy);
    default:
        return own;
    }
}

static inline void tr_order_enter(tr_order *order, const tr_model *model, const tr_step *step,
                                  double done)
{
    const tr_stream_order kind = tr_model_order(model, step);
    order->streams[step->stream] = fmax(order->streams[step->stream], done);
    double *all = &order->devices[step->device].all;
    double *peers = kind == TR_STREAM_LEGACY ? &order->devices[step->device].legacy
                                             : &order->devices[step->device].blocking;
    *all = fmax(*all, done);
    if (kind != TR_STREAM_NON_BLOCKING)
        *peers = fmax(*peers, done);
}

/* Whether the step takes a place in its stream: work, or a mark that events leave there. */
static inline bool tr_order_includes(const tr_step *step)
{
    return step->stream != TR_NONE &&
           (step->work != TR_NONE || step->call_kind == TR_CALL_RECORD_EVENT ||
            step->call_kind == TR_CALL_STREAM_AWAITS_EVENT);
}

#endif
