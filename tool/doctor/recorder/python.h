/* The calling thread's Python stack, read straight from the memory of CPython 3.10 to 3.14.
 *
 * The recorder may not take the GIL: a framework releases it around a call and may hold locks of
 * its own by then, so that could deadlock, and it would change the order of the threads. Nor is the
 * GIL needed. Only a thread itself changes its stack, which stands still during the call and keeps
 * its code alive. The exception is the interpreter's end, which frees the stacks of daemon threads.
 */
#ifndef TR_TOOL_DOCTOR_RECORDER_PYTHON_H
#define TR_TOOL_DOCTOR_RECORDER_PYTHON_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tr_python_frame {
    const char *caller; /* for tr_python_next */
    const char *code;
    const char *file; /* as Python holds the name: characters of `width` bytes, without an end */
    size_t file_bytes;
    unsigned width;
    ptrdiff_t offset; /* of the instruction, in bytes */
    /* These tell a code object from an earlier one at the same address. */
    int first_line;
    size_t table_bytes;
} tr_python_frame;

/* False if there is no interpreter that can be read. Otherwise the interpreter calls `stop` before
 * it frees any stack. No thread may be reading when `stop` returns, nor start to read later. */
bool tr_python_attach(void (*stop)(void));

/* Moves to the calling thread's innermost frame, or to the next one out. False if there is none. */
bool tr_python_first(tr_python_frame *frame);
bool tr_python_next(tr_python_frame *frame);

/* The file's name as the file system has it, cut if it is too long. */
void tr_python_path(const tr_python_frame *frame, char path[PATH_MAX]);

/* 0 if the instruction has no line. It takes longer in a longer function. */
int tr_python_line(const tr_python_frame *frame);

#endif
