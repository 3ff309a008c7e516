/* Descriptors of their own for threads that make many small reads. Each read counts a reference in
 * its descriptor, and a team that shares one spends two thirds of its time on that cache line. */
#ifndef TR_FILE_DESCRIPTORS_H
#define TR_FILE_DESCRIPTORS_H

#include <stdatomic.h>

#include <tailrace/file.h>

#define TR_DESCRIPTORS 16

typedef struct tr_descriptor {
    atomic_bool taken;
    const tailrace_file *file; /* NULL until it is first taken */
    int fd;                    /* negative if the file could not be opened again */
} tr_descriptor;

/* Those of one job. It starts as zero. */
typedef struct tr_descriptors {
    tr_descriptor each[TR_DESCRIPTORS];
} tr_descriptors;

/* For a seekable file. NULL if there is none to be had, and the file's own must serve. */
tr_descriptor *tr_descriptor_take(tr_descriptors *all, const tailrace_file *file);

/* NULL is ignored. */
void tr_descriptor_release(tr_descriptor *descriptor);

void tr_descriptors_close(tr_descriptors *all);

#endif
