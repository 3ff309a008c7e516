/* Writes what CUPTI and the driver tell as trace events. Categories and arguments are spelt as the
 * PyTorch profiler spells them, so that one reader serves both. */
#ifndef TR_TOOL_DOCTOR_RECORDER_RECORDS_H
#define TR_TOOL_DOCTOR_RECORDER_RECORDS_H

#include <stdbool.h>
#include <stdio.h>

#include <cupti_activity.h>

#include "tool/doctor/kind.h"

/* The caller of those that take a file holds its lock. */
void tr_records_write(const CUpti_Activity *record, FILE *file);
void tr_records_write_loss(size_t dropped, FILE *file);

/* Asks the driver about its GPUs. False if it has not started yet. */
bool tr_records_write_devices(void);

/* Such as "cudaMemcpy_v3020". Empty if there is no such function. */
const char *tr_records_call_name(CUpti_CallbackDomain domain, CUpti_CallbackId call);

#endif
