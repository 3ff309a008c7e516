/* What is wrong in a trace, and what each fix would save. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_DIAGNOSIS_H
#define TR_TOOL_DOCTOR_ANALYSIS_DIAGNOSIS_H

#include "tool/doctor/analysis/rule.h"

#define TR_MAX_FINDINGS 16

/* What the steps that a rule changed did in the trace. */
typedef struct tr_evidence {
    size_t calls;
    double call_seconds; /* that the host spent in them */
    size_t copies;
    uint64_t bytes;
    double copy_seconds;
    /* Of those that took the most time. They last as long as the trace. */
    const char *call_name;
    const char *site; /* or a kernel's name, or NULL */
} tr_evidence;

typedef struct tr_finding {
    const tr_rule *rule;
    const tr_rule *partner; /* whose fix it needs in order to pay, or NULL */
    uint16_t bit;           /* in the `faults` of the steps that it is about */
    double gain_seconds;    /* that no other finding claims */
    tr_evidence evidence;
    char assumption[sizeof((tr_repair *)0)->assumption];
} tr_finding;

typedef struct tr_diagnosis {
    tr_model model; /* with all findings fixed */
    size_t kernels, copies, memsets;
    double seconds; /* from the first work to the last, less long pauses that are no fault's */
    double pause_seconds;                 /* those pauses */
    tr_finding findings[TR_MAX_FINDINGS]; /* the largest gain first */
    size_t finding_count;
} tr_diagnosis;

/* May add warnings to the trace, which must outlive the diagnosis. False if memory runs out. */
bool tr_diagnose(tr_trace *trace, tr_diagnosis *diagnosis);
void tr_diagnosis_free(tr_diagnosis *diagnosis);

static inline bool tr_diagnosis_has_work(const tr_diagnosis *diagnosis)
{
    return diagnosis->kernels + diagnosis->copies + diagnosis->memsets > 0;
}

bool tr_evidence_gather(const tr_model *model, uint16_t bit, tr_evidence *evidence);

#endif
