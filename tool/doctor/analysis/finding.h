/* One fault at one place: the steps that it is about, what they did, and what their fix saves. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_FINDING_H
#define TR_TOOL_DOCTOR_ANALYSIS_FINDING_H

#include "tool/doctor/analysis/rule.h"

#define TR_MAX_LINES 12 /* that are listed apart for one rule */

/* Of the steps that a rule changed, those of some Python lines, or all but those. */
typedef struct tr_selection {
    uint16_t bit; /* the rule's, in a step's `faults` */
    bool is_all_but;
    uint32_t lines[TR_MAX_LINES];
    size_t line_count;
} tr_selection;

/* The line's place in `lines`, or their count if it is not among them. */
static inline size_t tr_selection_find(const tr_selection *steps, uint32_t line)
{
    size_t place = 0;
    while (place < steps->line_count && steps->lines[place] != line)
        place++;
    return place;
}

static inline bool tr_selection_has(const tr_selection *steps, const tr_step *step)
{
    return step->faults & steps->bit &&
           (tr_selection_find(steps, step->line) == steps->line_count) == steps->is_all_but;
}

/* What some steps did in the trace. */
typedef struct tr_evidence {
    size_t calls;
    double call_seconds; /* that the host spent in them */
    size_t copies;
    uint64_t bytes;
    double copy_seconds;
    size_t lines; /* of Python, from which they came */
    /* Of those that took the most time. They last as long as the trace. */
    const char *call_name;
    const char *line;   /* "FILE:NUMBER", or NULL */
    const char *site;   /* or NULL */
    const char *kernel; /* or NULL */
} tr_evidence;

typedef struct tr_finding {
    const tr_rule *rule;
    const tr_rule *partner; /* whose fix it needs in order to pay, or NULL */
    tr_selection steps;
    double gain_seconds; /* that no other finding claims */
    tr_evidence evidence;
    tr_assumption assumption;
} tr_finding;

typedef TR_LIST(tr_finding) tr_finding_list;

/* What a rule's fix did to the model. */
typedef struct tr_change {
    const tr_model *before, *after;
    tr_replay *replay;
    uint16_t partner_bit; /* of a rule that was applied with it, or 0 */
    bool is_one_fix;
    double min_line_seconds; /* that a line must gain to be listed apart */
} tr_change;

/* Adds a finding for each Python line of `whole`, and one for what is left, each with its evidence.
 * False if memory runs out, as for the next. */
bool tr_findings_add(tr_finding_list *findings, const tr_change *change, tr_finding whole);

bool tr_evidence_gather(const tr_model *model, const tr_selection *steps, tr_evidence *evidence);

/* How much a step counts when a call or a place is chosen to stand for many. It is never 0. */
double tr_step_weight(const tr_model *model, const tr_step *step);

/* The place of the largest weight, or TR_NONE if all are 0. */
uint32_t tr_heaviest(const double *weights, size_t count);

#endif
