/* Where a viewer draws the GPU's work. The doctor itself goes by a span's "stream". */
#ifndef TR_TOOL_DOCTOR_RECORDER_TRACKS_H
#define TR_TOOL_DOCTOR_RECORDER_TRACKS_H

#include <stdint.h>
#include <stdio.h>

/* The "tid" for a piece of work. A new one is named in `file`, whose lock the caller holds. */
uint32_t tr_tracks_choose(uint32_t device, uint32_t stream, uint64_t start, uint64_t end,
                          FILE *file);

#endif
