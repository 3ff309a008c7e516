/* A snapshot is an image of its file, in chunks of the arena. The call fills the chunks in turn,
 * and a background job writes each and gives it back. Overlapped sources are filled in by a second
 * job, which the first one waits for.
 *
 * The image has the file's alignment, so a durable file goes straight from it to the disk. */
#include "snapshot/snapshot.h"

#include <stdlib.h>
#include <unistd.h>

#include <tailrace/async.h>

#include "async/io_thread.h"
#include "backend/stream.h"
#include "base/size.h"
#include "base/sized.h"
#include "base/thread.h"
#include "file/direct_write.h"
#include "file/file.h"
#include "snapshot/arena.h"

#define MIN_HOST_MEMORY TR_MIB

/* A call that waits for the arena looks this often whether it should go on. */
#define ARENA_CHECK_NS 100000000

typedef struct chunk {
    tr_block *memory;       /* NULL before it is taken, and after it is written */
    tailrace_event *filled; /* behind the call's copies into it */
} chunk;

struct tailrace_snapshot {
    pid_t process;
    bool durable;
    tailrace_file *file;
    tr_capture capture;
    size_t chunk_bytes;
    size_t chunk_count;
    chunk *chunks;
    tailrace_async *writing;

    pthread_mutex_t lock; /* guards the rest during the call, which alone changes most of it */
    pthread_cond_t changed;
    tailrace_async *overlapping; /* NULL if no source is overlapped */
    size_t handed_over;          /* the chunks that the call is done with */
    bool abandoned;              /* the call has failed */
    bool writer_waits;           /* for the call, so the snapshots before this one have ended */
};

static tr_section section_of(const tailrace_snapshot *s, size_t index)
{
    const size_t offset = index * s->chunk_bytes;
    const tr_block *memory = s->chunks[index].memory;
    return (tr_section){offset, tr_min(s->chunk_bytes, s->capture.bytes - offset),
                        memory ? memory->host : NULL};
}

static void give_back(tailrace_snapshot *s, size_t index)
{
    tr_arena_give(s->chunks[index].memory, section_of(s, index).bytes);
    s->chunks[index].memory = NULL;
}

static tailrace_status capture_overlapped(const tailrace_batch_options *options, void *user)
{
    const tailrace_snapshot *s = user;
    tr_scope scope;
    void *stream;
    TR_TRY(tr_stream_enter(options->stream, &scope, &stream));
    tailrace_status status = TAILRACE_OK;
    for (size_t i = 0; i < s->chunk_count && status == TAILRACE_OK; i++)
        status = tr_capture_section(&scope, &s->capture, section_of(s, i), true, stream);
    return tr_leave(&scope, status);
}

static tailrace_status await_chunk(tailrace_snapshot *s, size_t index)
{
    pthread_mutex_lock(&s->lock);
    while (s->handed_over <= index && !s->abandoned) {
        s->writer_waits = true;
        pthread_cond_wait(&s->changed, &s->lock);
    }
    const bool abandoned = s->abandoned;
    tailrace_async *overlapping = s->overlapping;
    pthread_mutex_unlock(&s->lock);
    if (abandoned)
        return TR_FAIL(TAILRACE_ERROR_CANCELLED, "the snapshot was given up");
    TR_TRY(tr_event_await(s->chunks[index].filled, TR_IO_POLL_NS));
    return overlapping ? tailrace_async_wait(overlapping, -1) : TAILRACE_OK;
}

/* The call may be waiting for the very chunks that are being written. If it has given up, the wait
 * fails at once. */
static tailrace_status take_filled(void *context, tr_section *section, bool must_wait)
{
    tailrace_snapshot *s = context;
    const size_t index = section->offset / s->chunk_bytes;
    pthread_mutex_lock(&s->lock);
    const bool handed_over = index < s->handed_over;
    bool ready = must_wait || s->abandoned;
    pthread_mutex_unlock(&s->lock);
    if (ready)
        TR_TRY(await_chunk(s, index));
    else if (handed_over)
        TR_TRY(tailrace_event_query(s->chunks[index].filled, &ready));
    if (ready)
        *section = section_of(s, index);
    return TAILRACE_OK;
}

static tailrace_status give_back_written(void *context, tr_section section)
{
    tailrace_snapshot *s = context;
    give_back(s, section.offset / s->chunk_bytes);
    return TAILRACE_OK;
}

/* Neither way uses the ring or the team that the program's own copies need. */
static tailrace_status write_chunks(tailrace_snapshot *s, const tailrace_batch_options *options)
{
    TR_TRY(tailrace_file_reserve(s->file, s->capture.bytes));
    if (tr_file_may_write_direct(s->file, s->capture.bytes))
        return tr_file_write_direct(
            s->file, 0, s->capture.bytes,
            &(tr_chunk_source){s->chunk_bytes, take_filled, give_back_written, s});
    tr_meter meter = {.progress = options->progress, .user = options->user};
    for (size_t i = 0; i < s->chunk_count; i++) {
        TR_TRY(await_chunk(s, i));
        const tr_section section = section_of(s, i);
        TR_TRY(tr_file_write_watched(
            (tailrace_file_range){s->file, section.offset, section.staged, section.bytes}, &meter));
        give_back(s, i);
    }
    return TAILRACE_OK;
}

/* After a write has failed, the other chunks are still given back, as the call may need them. */
static tailrace_status drop_chunks(tailrace_snapshot *s, tailrace_status status)
{
    const tr_error_text cause = tr_error_save();
    for (size_t i = 0; i < s->chunk_count && await_chunk(s, i) == TAILRACE_OK; i++)
        give_back(s, i);
    return tr_fail_as(status, &cause);
}

static tailrace_status write_file(const tailrace_batch_options *options, void *user)
{
    tailrace_snapshot *s = user;
    tailrace_status status = write_chunks(s, options);
    status =
        status == TAILRACE_OK ? tailrace_file_commit(s->file, s->durable) : drop_chunks(s, status);
    tailrace_file_close(s->file);
    s->file = NULL;
    return status;
}

static void hand_over(tailrace_snapshot *s, size_t chunks, tailrace_async *overlapping)
{
    pthread_mutex_lock(&s->lock);
    s->handed_over = chunks;
    s->overlapping = overlapping;
    s->writer_waits = false;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

static bool writer_waits(tailrace_snapshot *s)
{
    pthread_mutex_lock(&s->lock);
    const bool waits = s->writer_waits;
    pthread_mutex_unlock(&s->lock);
    return waits;
}

/* If the arena stays full while our own writer waits, a later snapshot of another thread holds it,
 * and cannot give it back before this one has ended. Only then is the budget passed. */
static tailrace_status take_chunk(const tr_scope *scope, tailrace_snapshot *s, size_t index,
                                  size_t budget, tr_meter *meter)
{
    const tr_section section = section_of(s, index);
    tr_block **memory = &s->chunks[index].memory;
    for (bool waited = false; !*memory; waited = true) {
        bool ended;
        TR_TRY(tr_meter_report(meter, section.offset));
        if (waited)
            TR_TRY(tailrace_async_query(s->writing, &ended));
        TR_TRY(tr_arena_take(scope, section.bytes, waited && writer_waits(s) ? SIZE_MAX : budget,
                             tr_now_ns() + ARENA_CHECK_NS, memory));
    }
    return TAILRACE_OK;
}

static tailrace_status fill_chunk(const tr_scope *scope, tailrace_snapshot *s, size_t index,
                                  void *stream)
{
    TR_TRY(tr_capture_section(scope, &s->capture, section_of(s, index), false, stream));
    TR_TRY(tr_event_create(0, &s->chunks[index].filled));
    return tailrace_event_record(s->chunks[index].filled, stream);
}

/* The last chunk is handed over last of all, so a call that fails never leaves a file. */
static tailrace_status fill_chunks(const tr_scope *scope, tailrace_snapshot *s,
                                   const tailrace_snapshot_options *options)
{
    tr_meter meter = {options->progress, options->user, .total = s->capture.bytes};
    if (s->capture.host_follows_stream)
        TR_TRY(scope->backend->stream_await_turn(options->stream));
    for (size_t i = 0; i < s->chunk_count; i++) {
        if (i > 0 && !s->capture.has_overlapped)
            hand_over(s, i, NULL);
        TR_TRY(take_chunk(scope, s, i, options->host_memory, &meter));
        TR_TRY(fill_chunk(scope, s, i, options->stream));
    }
    if (s->capture.has_managed)
        TR_TRY(scope->backend->stream_wait(options->stream));

    const tailrace_async_options job = {sizeof job, capture_overlapped, s,
                                        .stream = options->stream};
    tailrace_async *overlapping = NULL;
    if (s->capture.has_overlapped)
        TR_TRY(tailrace_async_start(&job, &overlapping));
    hand_over(s, s->chunk_count, overlapping);
    return TAILRACE_OK;
}

static tailrace_status prepare(const tr_scope *scope, tailrace_snapshot *s, const char *path,
                               const tr_snapshot_part *parts, size_t count,
                               const tailrace_snapshot_options *options)
{
    TR_TRY(tr_refuse_capture(scope, options->stream, "a snapshot"));
    TR_TRY(tr_capture_init(scope, parts, count, options->host_memory, &s->capture));
    s->chunk_bytes = tr_arena_chunk_bytes(options->host_memory);
    const size_t chunk_count = tr_divide_up(s->capture.bytes, s->chunk_bytes);
    s->chunks = calloc(tr_max(chunk_count, 1), sizeof *s->chunks);
    if (!s->chunks)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for %zu chunks", chunk_count);
    s->chunk_count = chunk_count;

    TR_TRY(tr_file_create_watched(path, options->progress, options->user, &s->file));
    s->file->will_flush = s->durable;
    const tailrace_async_options job = {sizeof job, write_file, s, options->stream,
                                        .queue = tr_arena_queue()};
    return tailrace_async_start(&job, &s->writing);
}

static void destroy(tailrace_snapshot *s)
{
    tailrace_async_destroy(s->writing);
    tailrace_async_destroy(s->overlapping);
    for (size_t i = 0; i < s->chunk_count; i++) {
        give_back(s, i);
        tailrace_event_destroy(s->chunks[i].filled);
    }
    tailrace_file_close(s->file);
    tr_capture_free(&s->capture);
    free(s->chunks);
    free(s);
}

/* Copies into the chunks may be under way. */
static tailrace_status abandon(const tr_scope *scope, tailrace_snapshot *s, void *stream,
                               tailrace_status status)
{
    const tr_error_text cause = tr_error_save();
    if (s->writing) {
        pthread_mutex_lock(&s->lock);
        s->abandoned = true;
        pthread_cond_signal(&s->changed);
        pthread_mutex_unlock(&s->lock);
        tailrace_async_cancel(s->writing);
        scope->backend->stream_wait(stream);
    }
    destroy(s);
    return tr_fail_as(status, &cause);
}

static tailrace_status start(const tr_scope *scope, const char *path, const tr_snapshot_part *parts,
                             size_t count, const tailrace_snapshot_options *options,
                             tailrace_snapshot **snapshot)
{
    tailrace_snapshot *s = malloc(sizeof *s);
    if (!s)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to start a snapshot");
    *s = (tailrace_snapshot){getpid(), !options->not_durable, .lock = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER};
    tailrace_status status = prepare(scope, s, path, parts, count, options);
    if (status == TAILRACE_OK)
        status = fill_chunks(scope, s, options);
    if (status != TAILRACE_OK)
        return abandon(scope, s, options->stream, status);
    *snapshot = s;
    return TAILRACE_OK;
}

tailrace_status tr_snapshot_start(const char *path, const tr_snapshot_part *parts, size_t count,
                                  const tailrace_snapshot_options *options,
                                  tailrace_snapshot **snapshot)
{
    tailrace_snapshot_options wanted;
    TR_TRY(TR_SIZED_READ(tailrace_snapshot_options, options, &wanted));
    if (wanted.host_memory == 0)
        wanted.host_memory = tr_max(tr_arena_default_budget(), MIN_HOST_MEMORY);
    if (wanted.host_memory < MIN_HOST_MEMORY)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "a host_memory of %s is less than %s",
                       tr_format_size(wanted.host_memory).text,
                       tr_format_size(MIN_HOST_MEMORY).text);
    tr_scope scope;
    TR_TRY(tr_stream_enter(wanted.stream, &scope, &wanted.stream));
    return tr_leave(&scope, start(&scope, path, parts, count, &wanted, snapshot));
}

static tailrace_status check_process(const tailrace_snapshot *snapshot)
{
    return snapshot->process == getpid()
               ? TAILRACE_OK
               : TR_FAIL(TAILRACE_ERROR_FORKED, "the snapshot is of the parent of this process");
}

tailrace_status tailrace_snapshot_precede(tailrace_snapshot *snapshot, void *stream)
{
    TR_REQUIRE(snapshot);
    TR_TRY(check_process(snapshot));
    if (snapshot->overlapping)
        return tailrace_async_precede(snapshot->overlapping, stream);
    if (snapshot->chunk_count == 0)
        return TAILRACE_OK;
    return tailrace_stream_wait_event(stream, snapshot->chunks[snapshot->chunk_count - 1].filled);
}

static tailrace_status await_capture(const tailrace_snapshot *s, int timeout_ms)
{
    if (s->overlapping)
        return tailrace_async_wait(s->overlapping, timeout_ms);
    const uint64_t deadline =
        timeout_ms < 0 ? UINT64_MAX : tr_now_ns() + (uint64_t)timeout_ms * 1000000;
    bool reached = true;
    if (s->chunk_count > 0)
        TR_TRY(tr_event_await_until(s->chunks[s->chunk_count - 1].filled, TR_IO_POLL_NS, deadline,
                                    &reached));
    return reached ? TAILRACE_OK
                   : TR_FAIL(TAILRACE_ERROR_TIMEOUT, "not captured after %d ms", timeout_ms);
}

tailrace_status tailrace_snapshot_wait(tailrace_snapshot *snapshot, tailrace_snapshot_stage stage,
                                       int timeout_ms)
{
    TR_REQUIRE(snapshot);
    TR_TRY(check_process(snapshot));
    if (stage == TAILRACE_SNAPSHOT_CAPTURED)
        return await_capture(snapshot, timeout_ms);
    if (stage == TAILRACE_SNAPSHOT_WRITTEN)
        return tailrace_async_wait(snapshot->writing, timeout_ms);
    return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "%d is no stage of a snapshot", (int)stage);
}

/* A child that closed the file could remove the parent's temporary name. */
void tailrace_snapshot_destroy(tailrace_snapshot *snapshot)
{
    if (snapshot && snapshot->process == getpid())
        destroy(snapshot);
}
