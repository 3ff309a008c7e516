/* Where in the program its CUDA calls are made. */
#ifndef TR_TOOL_DOCTOR_RECORDER_SITES_H
#define TR_TOOL_DOCTOR_RECORDER_SITES_H

#include <stdint.h>
#include <stdio.h>

/* Called on entry to a call, on the program's thread. `call` tells the functions apart, and `line`
 * is an id from lines.h, or TR_NONE. Walking the stack costs more than most calls, so of frequent
 * ones only a sample is taken. */
void tr_sites_sample(uint32_t call, uint32_t line, uint32_t correlation);

/* Names the samples taken so far, and writes them. The caller holds the file's lock. */
void tr_sites_write(FILE *file);

#endif
