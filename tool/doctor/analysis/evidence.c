#include "tool/doctor/analysis/finding.h"

/* The weight of the steps, by the number of a text in each of its roles. */
typedef struct tally {
    double *calls, *lines, *sites, *kernels;
    double with_line, without_line;
    double *returns; /* by thread: the end of the last call that was counted */
} tally;

static tr_event work_of(const tr_model *model, const tr_step *step)
{
    return step->work == TR_NONE ? (tr_event){0} : *tr_model_event(model, step->work);
}

double tr_step_weight(const tr_model *model, const tr_step *step)
{
    const tr_event *call = tr_model_event(model, step->call);
    const tr_event work = work_of(model, step);
    return 1 + fmax(call->end - call->start, work.end - work.start);
}

uint32_t tr_heaviest(const double *weights, size_t count)
{
    uint32_t best = TR_NONE;
    for (uint32_t i = 0; i < count; i++) {
        if (weights[i] > (best == TR_NONE ? 0 : weights[best]))
            best = i;
    }
    return best;
}

static const char *heaviest_text(const tr_index *texts, const double *weights)
{
    const uint32_t text = tr_heaviest(weights, texts->ends.count);
    return text == TR_NONE ? NULL : tr_index_key(texts, text);
}

static void weigh(const tr_model *model, const tr_step *step, tally *all, tr_evidence *evidence)
{
    const tr_event *call = tr_model_event(model, step->call);
    const tr_event work = work_of(model, step);
    const tr_operands operands = tr_trace_operands(model->trace, call);
    const double weight = tr_step_weight(model, step);
    all->calls[call->name] += weight;
    if (work.kind == TR_WORK_KERNEL)
        all->kernels[work.name] += weight;
    /* A step that is blamed on another line does not tell that line's operator. */
    if (operands.site != TR_NONE && operands.line == step->line)
        all->sites[operands.site] += weight;
    if (step->line == TR_NONE) {
        all->without_line += weight;
    } else {
        evidence->lines += all->lines[step->line] == 0;
        all->lines[step->line] += weight;
        all->with_line += weight;
    }
}

static void count(const tr_model *model, const tr_step *step, double *returns,
                  tr_evidence *evidence)
{
    const tr_event *call = tr_model_event(model, step->call);
    const tr_event work = work_of(model, step);
    /* A driver call inside the runtime's takes no time of its own. */
    const bool is_inside = call->start < returns[call->track] && call->end <= returns[call->track];
    if (!is_inside && (step == model->steps || step[-1].call != step->call)) {
        returns[call->track] = call->end;
        evidence->calls++;
        evidence->call_seconds += (call->end - call->start) * 1e-9;
    }
    if (tr_kind_is_transfer(work.kind)) {
        evidence->copies++;
        evidence->copy_seconds += (work.end - work.start) * 1e-9;
        if (__builtin_add_overflow(evidence->bytes, work.size, &evidence->bytes))
            evidence->bytes = UINT64_MAX;
    }
}

bool tr_evidence_gather(const tr_model *model, const tr_selection *steps, tr_evidence *evidence)
{
    const tr_index *texts = &model->trace->texts;
    const size_t each = texts->ends.count;
    double *room = calloc(4 * each + model->trace->tracks.count, sizeof *room);
    if (!room)
        return false;
    tally all = {room, room + each, room + 2 * each, room + 3 * each, .returns = room + 4 * each};
    *evidence = (tr_evidence){0};
    for (const tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (tr_selection_has(steps, step)) {
            weigh(model, step, &all, evidence);
            count(model, step, all.returns, evidence);
        }
    }
    evidence->call_name = heaviest_text(texts, all.calls);
    evidence->line = all.with_line > all.without_line ? heaviest_text(texts, all.lines) : NULL;
    evidence->site = heaviest_text(texts, all.sites);
    evidence->kernel = heaviest_text(texts, all.kernels);
    free(room);
    return true;
}
