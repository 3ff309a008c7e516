/* The line of the user's own Python code from which a call is made. */
#ifndef TR_TOOL_DOCTOR_RECORDER_LINES_H
#define TR_TOOL_DOCTOR_RECORDER_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* False if the process has no Python that can be read. */
bool tr_lines_start(void);

/* Called on entry to a call, on the program's thread. Returns the line's id, or TR_NONE. */
uint32_t tr_lines_find(void);

/* Writes what the new ids stand for. The caller holds the file's lock. */
void tr_lines_write(FILE *file);

#endif
