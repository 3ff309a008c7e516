#include "file/direct_write.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/host.h"
#include "base/options.h"
#include "engine/stage.h"
#include "file/access.h"
#include "file/direct.h"
#include "file/handle.h"

/* A disk reaches its rate only with this much to do at once, however few threads give it. */
#define BYTES_IN_FLIGHT (64 * TR_MIB)
#define MAX_THREADS 8

#define MIN_BYTES TR_MIB

typedef struct direct_write {
    tailrace_file_range range;
    int fd;
} direct_write;

bool tr_file_may_write_direct(tailrace_file_range range)
{
    return range.file->ours && range.file->seekable && range.bytes >= MIN_BYTES &&
           range.offset % TR_FILE_SECTOR == 0 && (uintptr_t)range.address % TR_FILE_SECTOR == 0 &&
           tr_options_get()->direct_io != TR_DIRECT_IO_OFF;
}

/* The ordinary write takes the end of the last sector, and meets any real error again. */
static tailrace_status write_block(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    (void)loop;
    const direct_write *whole = contents;
    char *from = (char *)whole->range.address + section.offset;
    const uint64_t offset = whole->range.offset + section.offset;
    const ssize_t count =
        pwrite(whole->fd, from, section.bytes - section.bytes % TR_FILE_SECTOR, (off_t)offset);
    const size_t done = count < 0 ? 0 : (size_t)count;
    return tr_file_put((tr_file_access){whole->range.file, offset + done, from + done,
                                        .bytes = section.bytes - done});
}

tailrace_status tr_file_write_direct(tailrace_file_range range)
{
    /* Writes that make a file longer run one at a time, so it gets its length first. */
    (void)fallocate(range.file->fd, 0, (off_t)range.offset, (off_t)range.bytes);
    const direct_write whole = {
        range, open(tr_file_path_of(range.file->fd).text, O_WRONLY | O_DIRECT | O_CLOEXEC)};
    const tr_transfer transfer = {
        .bytes = range.bytes, .payload = range.bytes, .on_cpu = write_block, .contents = &whole};
    const size_t threads = tr_min(tr_host_get()->threads, MAX_THREADS);
    const size_t share = tr_divide_up(tr_min(range.bytes, BYTES_IN_FLIGHT), threads);
    const tr_copy_plan plan = {.route = TAILRACE_ROUTE_HOST,
                               .threads = threads,
                               .block_bytes = tr_round_up(share, MIN_BYTES),
                               .may_block = true};
    const tailrace_status status = tr_move_on_host(&transfer, &plan);
    if (whole.fd >= 0)
        close(whole.fd);
    if (status != TAILRACE_OK)
        tr_file_mark_failed(range.file);
    return status;
}
