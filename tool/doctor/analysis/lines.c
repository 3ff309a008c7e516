/* Shares a rule's gain among the Python lines whose calls it changed. */
#include <float.h>

#include "tool/doctor/analysis/finding.h"

/* The last group holds the calls of all other lines, and those that have none. */
#define MAX_GROUPS (TR_MAX_LINES + 1)

/* Chooses the lines whose calls took the most time. `has_rest` says that they are not all. */
static bool choose_lines(const tr_model *model, tr_selection *chosen, bool *has_rest)
{
    const size_t count = model->trace->texts.ends.count;
    double *weights = calloc(count + 1, sizeof *weights); /* by text, and then for no line */
    if (!weights)
        return false;
    for (const tr_step *step = model->steps; step < model->steps + model->count; step++) {
        if (step->faults & chosen->bit)
            weights[tr_min(step->line, count)] += tr_step_weight(model, step);
    }
    uint32_t line;
    while ((line = tr_heaviest(weights, count)) != TR_NONE && chosen->line_count < TR_MAX_LINES) {
        chosen->lines[chosen->line_count++] = line;
        weights[line] = 0;
    }
    *has_rest = line != TR_NONE || weights[count] > 0;
    free(weights);
    return true;
}

/* When the program ends if the fix is made only in some groups, of which `fixed` has a bit each. */
static double end_with(const tr_change *change, const tr_selection *lines, unsigned fixed,
                       tr_model *mixed)
{
    for (size_t i = 0; i < mixed->count; i++) {
        const tr_step *after = &change->after->steps[i];
        const bool is_fixed = after->faults & change->partner_bit ||
                              fixed >> tr_selection_find(lines, after->line) & 1;
        mixed->steps[i] = is_fixed ? *after : change->before->steps[i];
    }
    return tr_replay_run(change->replay, mixed);
}

/* A line's fix may pay only while the others are unfixed, or only after theirs, as when two waits
 * hide each other. Its share goes by what it gains as the first fix and as the last. */
static bool find_shares(const tr_change *change, const tr_selection *lines,
                        double shares[MAX_GROUPS])
{
    tr_model mixed = *change->after;
    mixed.steps = calloc(mixed.count, sizeof(tr_step));
    if (!mixed.steps)
        return false;
    const double unfixed = end_with(change, lines, 0, &mixed);
    const double all_fixed = end_with(change, lines, ~0U, &mixed);
    double total = 0;
    for (size_t i = 0; i <= lines->line_count; i++) {
        const double as_first = unfixed - end_with(change, lines, 1U << i, &mixed);
        const double as_last = end_with(change, lines, ~(1U << i), &mixed) - all_fixed;
        shares[i] = fmax(as_first + as_last, DBL_MIN);
        total += shares[i];
    }
    for (size_t i = 0; i <= lines->line_count; i++)
        shares[i] /= total;
    free(mixed.steps);
    return true;
}

static bool add(tr_finding_list *findings, const tr_model *model, tr_finding finding)
{
    return tr_evidence_gather(model, &finding.steps, &finding.evidence) &&
           TR_LIST_ADD(*findings, finding);
}

bool tr_findings_add(tr_finding_list *findings, const tr_change *change, tr_finding whole)
{
    tr_selection lines = {.bit = whole.steps.bit};
    bool has_rest = false;
    if (!change->is_one_fix && !choose_lines(change->after, &lines, &has_rest))
        return false;
    if (lines.line_count + has_rest <= 1)
        return add(findings, change->after, whole);

    double shares[MAX_GROUPS];
    if (!find_shares(change, &lines, shares))
        return false;
    tr_finding rest = whole;
    for (size_t i = 0; i < lines.line_count; i++) {
        tr_finding one = whole;
        one.gain_seconds *= shares[i];
        if (one.gain_seconds < change->min_line_seconds)
            continue;
        one.steps = (tr_selection){.bit = lines.bit, .lines = {lines.lines[i]}, .line_count = 1};
        if (!add(findings, change->after, one))
            return false;
        rest.steps.lines[rest.steps.line_count++] = lines.lines[i];
        rest.gain_seconds -= one.gain_seconds;
    }
    const bool is_empty = !has_rest && rest.steps.line_count == lines.line_count;
    return is_empty || rest.gain_seconds < change->min_line_seconds ||
           add(findings, change->after, rest);
}
