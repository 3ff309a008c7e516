/* An open file, and reading and writing it from host memory. Nothing here starts CUDA. */
#ifndef TR_FILE_FILE_H
#define TR_FILE_FILE_H

#include <limits.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include <tailrace/file.h>

#include "engine/transfer.h"

/* Offsets, sizes and addresses of direct I/O are multiples of this. */
#define TR_FILE_SECTOR (4 * TR_KIB)

/* A created file's passing name: from the start where the file system has no unnamed files,
 * otherwise only between linking and renaming. A signal handler may remove it. */
typedef struct tr_temporary {
    atomic_int folder; /* -1 while there is no such name */
    char name[48];
} tr_temporary;

struct tailrace_file {
    int fd;
    mode_t mode;
    bool readable, writable, seekable;
    uint64_t base;     /* where offset 0 of a seekable file is */
    uint64_t passed;   /* through one that is not */
    uint64_t asked_ns; /* when the program was last asked whether to go on waiting for that */

    char *view; /* a mapping that is never touched, but tells what the page cache holds */
    size_t view_bytes;
    bool view_is_blind;   /* it shows every page as cached, to a user who may not write the file */
    bool read_lately;     /* its last page was cached when it was opened */
    atomic_int direct_fd; /* opened by the first read that wants it */
    _Atomic uint64_t warm_bytes, cold_bytes, direct_bytes;

    bool ours;               /* made here, so that room may be claimed in it */
    atomic_bool spoilt;      /* a write has failed */
    int folder;              /* where a created file will appear; otherwise -1 */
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

bool tr_is_same_file(const struct stat *facts, int fd);

/* Hands the file to the caller if `status` is good, and closes it otherwise. */
tailrace_status tr_file_deliver(tailrace_file *made, tailrace_status status, tailrace_file **file);

typedef struct tr_fd_path {
    char text[32];
} tr_fd_path;

/* A name that opens the descriptor's file anew, where proc/ is mounted. */
tr_fd_path tr_file_path_of(int fd);

/* As tailrace_file_create, for a command. `source` is the descriptor that the file is made from, or
 * -1: it is never truncated. `temporary` may be NULL. */
tailrace_status tr_file_create(const char *path, int source, tr_temporary *temporary,
                               tailrace_file **file);

/* For work that failed and left the file incomplete: from now on, a commit is refused. */
void tr_file_mark_failed(tailrace_file *file);

/* Safe in a signal handler. */
void tr_temporary_remove(tr_temporary *temporary);

/* Of a seekable file. */
tailrace_status tr_file_size(const tailrace_file *file, uint64_t *bytes);

/* Whether the byte would have to come from the storage. False where that cannot be told. */
bool tr_file_is_cold(const tailrace_file *file, uint64_t offset);

/* One thread's read or write. */
typedef struct tr_file_access {
    tailrace_file *file;
    uint64_t offset;
    char *address;
    size_t bytes;
    bool padded;     /* a read may overwrite the rest of the sectors that `address` touches */
    tr_meter *meter; /* asked whether to go on while a pipe keeps it waiting; may be NULL */
} tr_file_access;

/* With `got`, the file may end early. */
tailrace_status tr_file_get(tr_file_access access, size_t *got);
tailrace_status tr_file_put(tr_file_access access);

/* Whether the range could be read, or written, now. Its address plays no part. */
tailrace_status tr_file_check(tailrace_file_range range, bool reading);

/* As tailrace_file_read_up_to and tailrace_file_write, by the team, for memory that is known to be
 * the host's and that no stream is using. */
tailrace_status tr_file_read_host(tailrace_file *file, uint64_t offset, void *dst, size_t bytes,
                                  size_t *got);
tailrace_status tr_file_write_host(tailrace_file *file, uint64_t offset, const void *src,
                                   size_t bytes);

#endif
