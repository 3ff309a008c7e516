/* The one table of options. A value comes from tailrace_option_set, else from its TAILRACE_*
 * variable, else from the table. */
#ifndef TR_BASE_OPTIONS_H
#define TR_BASE_OPTIONS_H

#include <limits.h>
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
    size_t backend; /* a tailrace_backend, or 0 for auto */
    size_t device;
    size_t threads;    /* or TR_OPTION_AUTO */
    size_t pinned_max; /* or TR_OPTION_AUTO */
    size_t device_max; /* or TR_OPTION_AUTO */
    size_t huge_pages; /* 0 or 1 */
    size_t direct_io;  /* a TR_DIRECT_IO_* */
    size_t log;        /* a tr_log_level */
    char sysroot[PATH_MAX];
    char trace_dir[PATH_MAX];
} tr_options;

/* Fixes the options for good. A variable with a bad value leaves its default in place. */
const tr_options *tr_options_get(void);

/* Fixes the options too, and fails if a variable had a bad value. */
tailrace_status tr_options_check(void);

/* Fails if a TAILRACE_* variable is set that is no option, and names the nearest one. */
tailrace_status tr_options_check_spelling(void);

#endif
