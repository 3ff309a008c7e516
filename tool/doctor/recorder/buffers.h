/* The buffers that CUPTI fills. It asks for one in the middle of the program's calls, so they are
 * kept ready, and are read and cleared on the recorder's own thread. */
#ifndef TR_TOOL_DOCTOR_RECORDER_BUFFERS_H
#define TR_TOOL_DOCTOR_RECORDER_BUFFERS_H

#include <stdio.h>

#include <cupti_activity.h>

/* Makes the first buffers, and offers them to CUPTI. */
CUptiResult tr_buffers_register(void);

/* Writes the records of those that have come back. The caller holds the file's lock, or passes NULL
 * to drop them. */
void tr_buffers_write(FILE *file);

#endif
