/* Files and pipes, read into and written from memory of any kind.
 *
 * A transfer begins after the work that its stream has so far, and is complete on return. It moves
 * every byte or fails, naming the file and the offset. Its stream must not be capturing.
 *
 * Many threads may transfer to and from one file at once, unless it is a pipe.
 *
 * A file is never read through a mapping, so one that shrinks gives an error and no signal. A
 * fork waits for the direct reads under way, which it could otherwise corrupt. docs/formats.md
 * says when the page cache is bypassed, and what a file holds after a power cut. */
#ifndef TAILRACE_FILE_H
#define TAILRACE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tailrace/batch.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tailrace_file tailrace_file;

/* Opens a file, a pipe or a device for reading. The first read waits for a FIFO's writer. */
tailrace_status tailrace_file_open(const char *path, tailrace_file **file);

/* Starts a file that appears under `path` only when it is committed. Until then an older one stays
 * as it was, whatever ends the process. A symbolic link is followed. An older file's owner, mode,
 * ACL and extended attributes are kept where possible; one that cannot be replaced safely is
 * refused now. A pipe or a device is written directly.
 *
 * Where the group or the ACL cannot be kept, access is narrowed and never widened. The other
 * hard links of a replaced file keep the old data. */
tailrace_status tailrace_file_create(const char *path, tailrace_file **file);

/* A file in `folder` that has no name, to write and read back. It is gone once it is closed,
 * whatever ends the process. */
tailrace_status tailrace_file_create_scratch(const char *folder, tailrace_file **file);

/* A file over a descriptor, which stays the caller's and may be closed. `name` is for messages.
 * Offsets count from where the descriptor stands now. */
tailrace_status tailrace_file_wrap(int descriptor, const char *name, tailrace_file **file);

/* Claims room for a created or scratch file, so that a full disk shows before the work. Does not
 * change its size. */
tailrace_status tailrace_file_reserve(tailrace_file *file, uint64_t bytes);

/* Reports the write errors that came late, and gives a created file its name, unless a write or a
 * job on it failed or was cancelled once under way. Later writes to that file are refused.
 *
 * A file that replaces another is flushed to the disk first. With `durable`, any file is, and its
 * name is flushed too. A second commit changes nothing, but may ask for `durable`.
 *
 * A write that was refused before it began does not stop a commit, so check each write's status. */
tailrace_status tailrace_file_commit(tailrace_file *file, bool durable);

/* Drops a created file that was not committed. NULL is ignored. */
void tailrace_file_close(tailrace_file *file);

/* A file that is not `seekable` is a stream of bytes. A read may skip ahead in it, but never go
 * back, and a write must start where the last one ended. A range past the end of a seekable file is
 * refused, with TAILRACE_ERROR_BAD_FILE, before any byte moves.
 *
 * Only the calling thread waits for a pipe, so other transfers go on meanwhile. A signal that
 * the program handles fails nothing. As with write, a pipe that has lost its reader raises
 * SIGPIPE, and a program that ignores that signal gets an error. */
tailrace_status tailrace_file_read(tailrace_file *file, uint64_t offset, void *dst, size_t bytes,
                                   void *stream);
tailrace_status tailrace_file_write(tailrace_file *file, uint64_t offset, const void *src,
                                    size_t bytes, void *stream);

/* Reads `bytes`, or fewer if the file ends. If it ends early because it has shrunk since it was
 * opened for reading, that is TAILRACE_ERROR_BAD_FILE. */
tailrace_status tailrace_file_read_up_to(tailrace_file *file, uint64_t offset, void *dst,
                                         size_t bytes, void *stream, size_t *got);

typedef struct tailrace_file_range {
    tailrace_file *file;
    uint64_t offset;
    void *address; /* memory of any kind */
    size_t bytes;  /* may be 0 */
} tailrace_file_range;

/* Ranges of any files, in any order, as one job. Neighbours in a file are read or written together.
 * What is written must not overlap. All ranges are checked before any byte moves. `options` may be
 * NULL. */
tailrace_status tailrace_file_read_batch(const tailrace_file_range *ranges, size_t count,
                                         const tailrace_batch_options *options);
tailrace_status tailrace_file_write_batch(const tailrace_file_range *ranges, size_t count,
                                          const tailrace_batch_options *options);

typedef struct tailrace_file_info {
    size_t struct_size;
    const char *name; /* as it was given; valid until the file is closed */
    bool seekable;
    uint64_t bytes; /* its size now; for a pipe, what has passed so far */

    /* Of the bytes read so far, those that were judged to be in the page cache, those that were
     * not, and the part of the latter that bypassed it with direct I/O. A file under 4 MiB counts
     * as warm. So does one that the user neither owns nor may write, since Linux hides its page
     * cache, unless its file system can tell whether a read would wait. */
    uint64_t warm_bytes;
    uint64_t cold_bytes;
    uint64_t direct_bytes;
} tailrace_file_info;

tailrace_status tailrace_file_describe(const tailrace_file *file, tailrace_file_info *info);

#ifdef __cplusplus
}
#endif

#endif
