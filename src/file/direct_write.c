/* The blocks of the whole file are one task list, so the disk's queue does not drain between
 * chunks. */
#include "file/direct_write.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "base/host.h"
#include "base/numa.h"
#include "base/options.h"
#include "base/team.h"
#include "engine/transfer.h"
#include "file/access.h"
#include "file/direct.h"
#include "file/handle.h"

/* A disk reaches its rate only with this much to do at once, however few threads give it. */
#define BYTES_IN_FLIGHT (64 * TR_MIB)
#define MAX_THREADS 8

#define MIN_BYTES TR_MIB

/* A block takes milliseconds, and a save in the background must not spin. */
#define NAP_NS 200000

typedef struct direct_write {
    tailrace_file *file;
    int fd;
    size_t start;
    const tr_chunk_source *source;
    tr_section chunks[TR_DIRECT_CHUNKS];
    size_t taken; /* counts chunks, as does the next */
    size_t given_back;
    tr_blocks blocks;
} direct_write;

bool tr_file_may_write_direct(const tailrace_file *file, size_t bytes)
{
    return file->will_flush && file->ours && file->seekable && bytes >= MIN_BYTES &&
           tr_options_get()->direct_io != TR_DIRECT_IO_OFF;
}

static char *address_of(const direct_write *w, size_t offset)
{
    const tr_section *chunk = &w->chunks[offset / w->source->chunk_bytes % TR_DIRECT_CHUNKS];
    return chunk->staged + (offset - chunk->offset);
}

static tailrace_status put(const direct_write *w, size_t from, size_t to)
{
    if (from >= to)
        return TAILRACE_OK;
    return tr_file_put((tr_file_access){w->file, from, address_of(w, from), .bytes = to - from});
}

/* Ordinary writes take the sectors that are not whole, and meet any real error again. */
static tailrace_status write_block(const void *contents, tr_section block, const tr_copy_loop *loop)
{
    (void)loop;
    const direct_write *w = contents;
    const size_t start = tr_max(block.offset, w->start);
    const size_t end = block.offset + block.bytes;
    const size_t aligned = tr_min(tr_round_up(start, TR_FILE_SECTOR), end);
    const size_t bytes = tr_minus(end - end % TR_FILE_SECTOR, aligned);
    TR_TRY(put(w, start, aligned));
    const ssize_t count = bytes ? pwrite(w->fd, address_of(w, aligned), bytes, (off_t)aligned) : 0;
    return put(w, aligned + (count < 0 ? 0 : (size_t)count), end);
}

static void run_block(void *blocks, size_t index)
{
    tr_blocks_move(blocks, index, NULL, NULL);
}

static tailrace_status give_back_written(direct_write *w, size_t finished_blocks)
{
    for (; w->given_back < w->taken; w->given_back++) {
        const tr_section chunk = w->chunks[w->given_back % TR_DIRECT_CHUNKS];
        if (chunk.offset + chunk.bytes > finished_blocks * w->blocks.bytes_each)
            break;
        TR_TRY(w->source->give_back(w->source->context, chunk));
    }
    return TAILRACE_OK;
}

static tailrace_status take_those_ready(direct_write *w, tr_task_list *tasks)
{
    const size_t blocks_each = w->source->chunk_bytes / w->blocks.bytes_each;
    while (w->taken * blocks_each < w->blocks.count &&
           w->taken - w->given_back < TR_DIRECT_CHUNKS) {
        tr_section chunk = tr_blocks_section(&w->blocks, w->taken * blocks_each, blocks_each, NULL);
        TR_TRY(w->source->take(w->source->context, &chunk, w->taken == w->given_back));
        if (!chunk.staged)
            break;
        w->chunks[w->taken++ % TR_DIRECT_CHUNKS] = chunk;
        tr_tasks_release(tasks, tr_min(w->taken * blocks_each, w->blocks.count));
    }
    return TAILRACE_OK;
}

static tailrace_status write_blocks(direct_write *w, tr_task_list *tasks)
{
    for (;;) {
        const size_t finished = tr_tasks_finished(tasks);
        TR_TRY(tr_blocks_review(&w->blocks, finished));
        TR_TRY(give_back_written(w, finished));
        if (finished == w->blocks.count)
            return TAILRACE_OK;
        TR_TRY(take_those_ready(w, tasks));
        if (!tr_tasks_help(tasks))
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

tailrace_status tr_file_write_direct(tailrace_file *file, size_t start, size_t end,
                                     const tr_chunk_source *source)
{
    /* Writes that make a file longer run one at a time, so it gets its length first. */
    (void)fallocate(file->fd, 0, (off_t)start, (off_t)(end - start));
    direct_write w = {file, open(tr_file_path_of(file->fd).text, O_WRONLY | O_DIRECT | O_CLOEXEC),
                      start, .source = source};
    const tr_transfer transfer = {.bytes = end, .on_cpu = write_block, .contents = &w};
    const size_t threads = tr_min(tr_host_get()->threads, MAX_THREADS);
    size_t block_bytes = source->chunk_bytes;
    while (block_bytes * threads > BYTES_IN_FLIGHT)
        block_bytes /= 2;
    tr_blocks_init(&w.blocks, &transfer, block_bytes);

    tr_task_list tasks;
    tr_tasks_open_blocking(&tasks, run_block, &w.blocks, tr_min(threads, w.blocks.count),
                           TR_NUMA_UNKNOWN);
    const tailrace_status status = write_blocks(&w, &tasks);
    tr_tasks_close(&tasks);
    if (w.fd >= 0)
        close(w.fd);
    if (status != TAILRACE_OK)
        tr_file_mark_failed(file);
    return status;
}
