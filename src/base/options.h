/* The one table of options. A value comes from tailrace_option_set, else from its TAILRACE_*
 * variable, else from the table.
 *
 * Copies of the library that share their state have one set of values. Each copy takes calls that
 * set them until its own first use, so that the preload cannot lock a program out. A number may
 * therefore change under another copy: read it once for each decision. */
#ifndef TR_BASE_OPTIONS_H
#define TR_BASE_OPTIONS_H

#include <limits.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include <tailrace/status.h>

#define TR_OPTION_AUTO SIZE_MAX
#define TR_MAX_THREADS 64
#define TR_MAX_DEVICES 64

enum {
    TR_DIRECT_IO_OFF,
    TR_DIRECT_IO_ON,
    TR_DIRECT_IO_AUTO
};

typedef struct tr_options {
    atomic_size_t backend; /* a tailrace_backend, or 0 for auto */
    atomic_size_t device;
    atomic_size_t threads;    /* or TR_OPTION_AUTO */
    atomic_size_t pinned_max; /* or TR_OPTION_AUTO */
    atomic_size_t device_max; /* or TR_OPTION_AUTO */
    atomic_size_t huge_pages; /* 0 or 1 */
    atomic_size_t direct_io;  /* a TR_DIRECT_IO_* */
    atomic_size_t pack;       /* 0 or 1 */
    atomic_size_t log;        /* a tr_log_level */
    char sysroot[PATH_MAX];
    char trace_dir[PATH_MAX];
} tr_options;

/* Ends this copy's time for setting options. A variable with a bad value leaves its default in
 * place. */
const tr_options *tr_options_get(void);

/* Ends it too, and fails if a variable had a bad value. */
tailrace_status tr_options_check(void);

/* Fails if a TAILRACE_* variable is set that is no option, and names the nearest one. */
tailrace_status tr_options_check_spelling(void);

#endif
