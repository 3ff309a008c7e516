#include "tool/doctor/analysis/diagnosis.h"

/* The time spent under one of the trace's texts, as the name of a call, a site or a kernel. */
typedef struct weights {
    double call, site, kernel;
} weights;

/* The text with the most weight of one kind, or NULL. */
static const char *heaviest(const tr_index *texts, const weights *all, size_t offset)
{
    const char *text = NULL;
    double most = 0;
    for (uint32_t i = 0; i < texts->ends.count; i++) {
        double weight;
        memcpy(&weight, (const char *)&all[i] + offset, sizeof weight);
        if (weight > most) {
            most = weight;
            text = tr_index_key(texts, i);
        }
    }
    return text;
}

/* `returns` has, for each thread, the end of the last call that was counted. */
static void add_step(const tr_model *model, const tr_step *step, weights *all, double *returns,
                     tr_evidence *evidence)
{
    const tr_event *call = tr_model_event(model, step->call);
    const tr_event work =
        step->work == TR_NONE ? (tr_event){0} : *tr_model_event(model, step->work);
    const double work_time = work.end - work.start;
    const double weight = 1 + fmax(call->end - call->start, work_time);
    const uint32_t site = tr_trace_operands(model->trace, call).site;
    all[call->name].call += weight;
    if (site != TR_NONE)
        all[site].site += weight;
    if (work.kind == TR_WORK_KERNEL)
        all[work.name].kernel += weight;

    /* A driver call inside the runtime's takes no time of its own. */
    const bool is_inside = call->start < returns[call->track] && call->end <= returns[call->track];
    if (!is_inside && (step == model->steps || step[-1].call != step->call)) {
        returns[call->track] = call->end;
        evidence->calls++;
        evidence->call_seconds += (call->end - call->start) * 1e-9;
    }
    if (tr_kind_is_transfer(work.kind)) {
        evidence->copies++;
        evidence->copy_seconds += work_time * 1e-9;
        if (__builtin_add_overflow(evidence->bytes, work.size, &evidence->bytes))
            evidence->bytes = UINT64_MAX;
    }
}

bool tr_evidence_gather(const tr_model *model, uint16_t bit, tr_evidence *evidence)
{
    const tr_index *texts = &model->trace->texts;
    weights *all = calloc(texts->ends.count, sizeof *all);
    double *returns = calloc(model->trace->tracks.count, sizeof *returns);
    if (!all || !returns) {
        free(all);
        free(returns);
        return false;
    }
    *evidence = (tr_evidence){0};
    for (const tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (step->faults & bit)
            add_step(model, step, all, returns, evidence);
    }
    evidence->call_name = heaviest(texts, all, offsetof(weights, call));
    evidence->site = heaviest(texts, all, offsetof(weights, site));
    if (!evidence->site)
        evidence->site = heaviest(texts, all, offsetof(weights, kernel));
    free(all);
    free(returns);
    return true;
}
