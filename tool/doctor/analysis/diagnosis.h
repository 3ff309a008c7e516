/* What is wrong in a trace, and what each fix would save. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_DIAGNOSIS_H
#define TR_TOOL_DOCTOR_ANALYSIS_DIAGNOSIS_H

#include "tool/doctor/analysis/finding.h"

typedef struct tr_diagnosis {
    const tr_trace *trace;
    tr_model model; /* with all findings fixed; only a timeline needs it */
    size_t kernels, copies, memsets;
    double seconds; /* from the first work to the last, less long pauses that are no fault's */
    double pause_seconds;     /* those pauses */
    tr_finding_list findings; /* the largest gain first */
    double lost_seconds;      /* the sum of their gains */
    bool is_healthy;          /* there was work to judge, and nothing was found */
} tr_diagnosis;

/* May add warnings to the trace, which must outlive the diagnosis. False if memory runs out. It
 * must be freed either way. */
bool tr_diagnose(tr_trace *trace, tr_diagnosis *diagnosis);
void tr_diagnosis_free(tr_diagnosis *diagnosis);

#endif
