/* The times at which something was going on. It starts as zero: add, seal, and then ask. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_COVER_H
#define TR_TOOL_DOCTOR_ANALYSIS_COVER_H

#include "base/list.h"

typedef struct tr_period {
    double start, end;
    double earlier; /* the length of all before it */
} tr_period;

typedef struct tr_cover {
    TR_LIST(tr_period) periods;
} tr_cover;

/* False if memory runs out. */
bool tr_cover_add(tr_cover *cover, double start, double end);
void tr_cover_seal(tr_cover *cover);

/* How much of the time from `start` to `end` is covered. */
double tr_cover_within(const tr_cover *cover, double start, double end);

void tr_cover_free(tr_cover *cover);

#endif
