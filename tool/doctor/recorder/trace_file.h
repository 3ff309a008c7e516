/* This process's trace: Chrome trace JSON, an event on each line. */
#ifndef TR_TOOL_DOCTOR_RECORDER_TRACE_FILE_H
#define TR_TOOL_DOCTOR_RECORDER_TRACE_FILE_H

#include <stdbool.h>
#include <stdio.h>

/* How a metadata event starts, up to its first argument. */
#define TR_METADATA(name) ",\n{\"ph\":\"M\",\"name\":\"" name "\",\"args\":{"

/* Creates PROGRAM-PID.json in `folder`. Sets errno if it fails. */
bool tr_trace_file_open(const char *folder);

/* Locks the file for a batch of events, each of which starts with ",\n". NULL, and not locked, once
 * the file is closed. A forked child must not call it. */
FILE *tr_trace_file_begin(void);

/* Hands the batch to the kernel, where it survives a crash, and unlocks. */
void tr_trace_file_end(void);

void tr_trace_file_close(void);

#endif
