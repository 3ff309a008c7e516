/* An open file: what is known of it, and its life from allocation to closing. */
#ifndef TR_FILE_HANDLE_H
#define TR_FILE_HANDLE_H

#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include <tailrace/file.h>

#include "base/error.h"
#include "file/cache.h"
#include "file/temporary.h"

struct tailrace_file {
    int fd;
    mode_t mode;
    bool readable, writable, seekable;
    uint64_t base;          /* where offset 0 of a seekable file is */
    uint64_t opening_bytes; /* the size that a seekable file had when it was opened */

    /* For a file that is not seekable. */
    uint64_t passed;    /* the bytes read or written so far */
    uint64_t asked_ns;  /* when the program was last asked whether to go on waiting */
    bool awaits_writer; /* a FIFO that may not have had a writer yet */
    bool is_terminal;

    tr_cache_view cache;
    atomic_int direct_fd; /* opened by the first read that wants it */
    _Atomic uint64_t warm_bytes, cold_bytes, direct_bytes;

    bool ours;               /* created here, so that room may be claimed in it */
    bool will_flush;         /* it is meant to be durable, so its bytes go to the disk early */
    bool replaces;           /* another file, so the commit flushes it in any case */
    atomic_bool failed;      /* it is incomplete, and cannot be committed */
    atomic_bool committed;   /* it has its name, and takes no more writes */
    int folder;              /* where a created file appears; otherwise -1 */
    char leaf[NAME_MAX + 1]; /* its name there */
    tr_temporary *temporary;
    tr_temporary own_temporary;
    bool is_stdout;       /* the path led there */
    bool replaces_source; /* see tr_file_create */

    char name[];
};

/* A file with no descriptor yet. */
tailrace_status tr_file_new(const char *name, tailrace_file **file);

/* Finds out what `file->fd` is. */
tailrace_status tr_file_inspect(tailrace_file *file);

/* Hands the file to the caller if `status` is good, and closes it otherwise. */
tailrace_status tr_file_deliver(tailrace_file *made, tailrace_status status, tailrace_file **file);

/* For work that failed and left the file incomplete: from now on, a commit is refused. */
void tr_file_mark_failed(tailrace_file *file);

/* Of a seekable file. */
tailrace_status tr_file_size(const tailrace_file *file, uint64_t *bytes);

/* Whether the byte would have to come from the storage. False where that cannot be told. */
bool tr_file_is_cold(const tailrace_file *file, uint64_t offset);

/* Starts sending a range that was just written to the disk, if the commit will wait for that. */
void tr_file_start_writeback(const tailrace_file *file, uint64_t offset, size_t bytes);

bool tr_is_same_file(const struct stat *facts, int fd);

typedef struct tr_fd_path {
    char text[32];
} tr_fd_path;

/* A name that opens the descriptor's file anew, where /proc is mounted. */
tr_fd_path tr_file_path_of(int fd);

#endif
