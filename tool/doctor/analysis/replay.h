/* Runs a model from start to end. */
#ifndef TR_TOOL_DOCTOR_ANALYSIS_REPLAY_H
#define TR_TOOL_DOCTOR_ANALYSIS_REPLAY_H

#include "tool/doctor/analysis/model.h"

/* Room for the replays of one trace's models, and the times of the latest. */
typedef struct tr_replay {
    double *returned; /* by step: when its call returned */
    double *done;     /* by step: when its work ended */
    double *tracks;
    struct tr_calendar *calendars;
} tr_replay;

/* False if memory runs out. It must be freed either way. */
bool tr_replay_create(const tr_model *model, tr_replay *replay);
void tr_replay_free(tr_replay *replay);

/* Returns when the last call and the last work are over. */
double tr_replay_run(tr_replay *replay, const tr_model *model);

#endif
