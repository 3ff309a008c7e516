/* What CUPTI's record of a call leaves out: the Python line that made it, and the stream and the
 * event that it names. CUPTI has records for those two, but turning them on slows every call of the
 * program, queries included, by as much as all other recording does. */
#ifndef TR_TOOL_DOCTOR_RECORDER_OPERANDS_H
#define TR_TOOL_DOCTOR_RECORDER_OPERANDS_H

#include <stdio.h>

#include <cupti_activity.h>

#include "tool/doctor/kind.h"

static inline bool tr_operands_needed(tr_kind kind)
{
    return kind == TR_CALL_RECORD_EVENT || kind == TR_CALL_STREAM_AWAITS_EVENT ||
           kind == TR_CALL_WAIT_EVENT || kind == TR_CALL_WAIT_STREAM;
}

/* Called on entry to a call, on the program's thread. `per_thread` says that the null stream is the
 * thread's own in it. `line` is an id from lines.h, or TR_NONE. */
void tr_operands_note(tr_kind kind, bool per_thread, uint32_t line, const CUpti_CallbackData *call);

/* Writes those noted so far. The caller holds the file's lock. */
void tr_operands_write(FILE *file);

#endif
