#include "engine/stage.h"

#include "base/error.h"
#include "base/numa.h"
#include "base/team.h"
#include "base/thread.h"
#include "engine/bounce.h"
#include "engine/route.h"

/* One piece moving and two behind it keep the link busy while the calling thread copies a block. */
#define MAX_PIECES 3

/* A staging area of fewer blocks could not keep the team and the link busy together. */
#define MIN_STAGING_BLOCKS 4

/* An upload's shortest piece grows with its distance from the nearer end of the copy, up to a few
 * times the plan's shortest. */
#define DISTANCE_PER_PIECE 32
#define MAX_PIECE_GROWTH 4

#define MIN_UPLOAD_THREADS 2
#define MIN_DOWNLOAD_THREADS 8

typedef struct piece {
    void *event; /* recorded behind it; created on first use */
    size_t end;  /* the block after its last */
} piece;

/* Positions count blocks: landed <= sent <= blocks.count. */
typedef struct staging {
    tr_task_list tasks;
    tr_blocks blocks;
    const tr_copy_loop *loop;
    bool upload;
    bool demotes;
    char *area;
    size_t staging_blocks;
    atomic_bool caching; /* blocks are filled with ordinary stores for now */

    alignas(TR_CACHE_LINE) const tr_backend *backend; /* from here on, the caller's alone */
    size_t threads;
    size_t caching_lead;
    size_t min_piece;
    size_t max_piece;
    size_t sent;   /* enqueued */
    size_t landed; /* known to have crossed the link */
    size_t pieces_sent;
    size_t pieces_landed;
    piece pieces[MAX_PIECES];
} staging;

static const tr_copy_loop *loop_for(const tr_copy_plan *plan)
{
    return plan->streaming ? tr_copy_loop_best() : &tr_copy_loop_plain;
}

static void open_tasks(tr_task_list *tasks, const tr_copy_plan *plan, tr_task *task, void *context,
                       size_t count, int node)
{
    if (plan->may_block)
        tr_tasks_open_blocking(tasks, task, context, tr_min(plan->threads, count), node);
    else
        tr_tasks_open(tasks, task, context, tr_min(plan->threads, count), node);
}

static char *staging_address(const staging *s, size_t block)
{
    return s->area + block % s->staging_blocks * s->blocks.bytes_each;
}

static void move_block(void *context, size_t block)
{
    staging *s = context;
    bool caching = atomic_load_explicit(&s->caching, memory_order_relaxed);
    tr_blocks_move(&s->blocks, block, staging_address(s, block),
                   caching ? &tr_copy_loop_plain : s->loop);
    if (s->demotes)
        tr_cache_demote(staging_address(s, block), s->blocks.bytes_each);
}

static size_t pieces_in_flight(const staging *s)
{
    return s->pieces_sent - s->pieces_landed;
}

/* The most blocks that the next piece can have: it cannot wrap round the staging area. */
static size_t longest_piece(const staging *s)
{
    size_t to_wrap = s->staging_blocks - s->sent % s->staging_blocks;
    return tr_min(tr_min(s->max_piece, to_wrap), s->blocks.count - s->sent);
}

/* All blocks that are filled go up as one piece, so pieces grow as the team gets ahead of the link.
 * Near either end of the copy, an idle link gets even a single block. In between, such short pieces
 * would gain nothing, and the driver's calls would take a quarter of this thread's time. */
static size_t next_upload_piece(const staging *s, size_t filled)
{
    size_t longest = longest_piece(s);
    size_t ready = tr_min(filled - s->sent, longest);
    size_t shortest = tr_min(s->sent, s->blocks.count - s->sent) / DISTANCE_PER_PIECE;
    shortest = tr_clamp(shortest, pieces_in_flight(s) > 0 ? s->min_piece : 0,
                        MAX_PIECE_GROWTH * s->min_piece);
    return ready >= tr_min(shortest, longest) ? ready : 0;
}

/* Pieces come down into the room that has been drained. They are short at both ends of the copy:
 * the team is idle until the first has landed, and the link while the team drains the last. */
static size_t next_download_piece(const staging *s, size_t drained)
{
    size_t room = drained + s->staging_blocks - s->sent;
    size_t wanted = tr_min(2 * (s->sent + s->min_piece), (s->blocks.count - s->sent) / 2);
    wanted = tr_min(tr_max(wanted, s->min_piece), longest_piece(s));
    return room >= wanted ? wanted : 0;
}

/* Hosts differ threefold in what a thread can copy, and threads beyond those that the link needs
 * slow it down: an upload's reads compete with their bursts of stores, and their caches keep lines
 * that a download must take back. So the team shrinks as it gets ahead of the link. */
static size_t threads_needed(const staging *s, size_t copied)
{
    size_t quarter = s->staging_blocks / MIN_STAGING_BLOCKS;
    size_t fewest = tr_min(s->threads, s->upload ? MIN_UPLOAD_THREADS : MIN_DOWNLOAD_THREADS);
    size_t spare = s->threads - fewest;
    if (s->upload) {
        size_t lead = tr_clamp(copied - s->landed, quarter, 4 * quarter) - quarter;
        return s->threads - spare * lead / (3 * quarter);
    }
    if (s->blocks.count <= s->staging_blocks) /* no line is used twice */
        return s->threads;
    size_t backlog = tr_clamp(s->landed - copied, quarter, 2 * quarter) - quarter;
    return fewest + spare * backlog / quarter;
}

/* A team that is ahead of the link either sheds threads, or spends its time on ordinary stores.
 * The copy's last blocks are streamed, since nothing would push them out of the cores' caches. */
static void pace_team(staging *s, size_t copied)
{
    if (s->caching_lead == 0) {
        tr_tasks_set_threads(&s->tasks, threads_needed(s, copied));
        return;
    }
    bool caching = tr_min(copied - s->landed, s->blocks.count - copied) >= s->caching_lead;
    if (caching != atomic_load_explicit(&s->caching, memory_order_relaxed))
        atomic_store_explicit(&s->caching, caching, memory_order_relaxed);
}

static tailrace_status send_piece(staging *s, size_t length)
{
    const tr_transfer *transfer = s->blocks.transfer;
    TR_TRY(transfer->on_link(
        transfer->contents, s->backend,
        tr_blocks_section(&s->blocks, s->sent, length, staging_address(s, s->sent))));

    piece *next = &s->pieces[s->pieces_sent % MAX_PIECES];
    if (!next->event)
        TR_TRY(s->backend->event_create(false, &next->event));
    TR_TRY(s->backend->event_record(next->event, transfer->stream));
    s->sent += length;
    next->end = s->sent;
    s->pieces_sent++;
    return TAILRACE_OK;
}

static tailrace_status poll_oldest_piece(staging *s, bool *landed)
{
    const piece *oldest = &s->pieces[s->pieces_landed % MAX_PIECES];
    TR_TRY(s->backend->event_query(oldest->event, landed));
    if (*landed) {
        s->landed = oldest->end;
        s->pieces_landed++;
    }
    return TAILRACE_OK;
}

/* Feeding the link comes first, then noting what has landed. With neither to do, the caller
 * copies a block like any worker. */
static tailrace_status run(staging *s)
{
    const size_t count = s->blocks.count;
    for (unsigned turns = 0;;) {
        size_t copied = tr_tasks_finished(&s->tasks);
        TR_TRY(tr_blocks_review(&s->blocks, tr_min(copied, s->landed)));
        if (copied == count && s->landed == count)
            return TAILRACE_OK;
        pace_team(s, copied);
        tr_tasks_release(&s->tasks,
                         s->upload ? tr_min(s->landed + s->staging_blocks, count) : s->landed);

        size_t length = 0;
        if (pieces_in_flight(s) < MAX_PIECES)
            length = s->upload ? next_upload_piece(s, copied) : next_download_piece(s, copied);
        bool progress = length > 0;
        if (progress)
            TR_TRY(send_piece(s, length));
        else if (pieces_in_flight(s) > 0)
            TR_TRY(poll_oldest_piece(s, &progress));

        /* The core is offered to others only while this thread waits for the team. During a wait
         * for the link, a busy program that took it would keep it for a whole time slice. */
        if (progress || tr_tasks_help(&s->tasks) || pieces_in_flight(s) > 0)
            turns = 0;
        else
            tr_spin(&turns);
    }
}

/* After a failure, the stream may still be using the staging area. */
static tailrace_status pass_through(const tr_scope *scope, const tr_transfer *transfer,
                                    const tr_copy_plan *plan, char *area, size_t staging_bytes)
{
    size_t block_bytes = plan->block_bytes;
    while (staging_bytes / block_bytes < MIN_STAGING_BLOCKS)
        block_bytes /= 2;

    staging s = {
        .loop = loop_for(plan),
        .upload = transfer->upload,
        .demotes = plan->demotes,
        .area = area,
        .staging_blocks = staging_bytes / block_bytes,
        .backend = scope->backend,
    };
    tr_blocks_init(&s.blocks, transfer, block_bytes);
    /* A copy that wraps must leave the team part of the staging area to work on. */
    size_t share =
        s.blocks.count > s.staging_blocks ? s.staging_blocks / MIN_STAGING_BLOCKS : SIZE_MAX;
    s.max_piece = tr_clamp(plan->max_piece_bytes / block_bytes, 1, share);
    s.min_piece = tr_clamp(plan->min_piece_bytes / block_bytes, 1, s.max_piece);

    if (2 * plan->caching_lead_bytes <= staging_bytes)
        s.caching_lead = plan->caching_lead_bytes / block_bytes;
    s.threads = tr_min(plan->threads, s.blocks.count);
    open_tasks(&s.tasks, plan, move_block, &s, s.blocks.count, tr_scope_device(scope)->numa_node);
    tailrace_status status = run(&s);
    tr_tasks_close(&s.tasks);
    for (size_t i = 0; i < MAX_PIECES && s.pieces[i].event; i++)
        s.backend->event_destroy(s.pieces[i].event);
    return status;
}

tailrace_status tr_stage(const tr_scope *scope, const tr_transfer *transfer,
                         const tr_copy_plan *plan, const tr_lease *lease)
{
    tailrace_status status = pass_through(scope, transfer, plan, lease->start, lease->bytes);
    if (status == TAILRACE_OK)
        tr_ring_release(lease);
    else
        tr_ring_release_after(scope, lease, &transfer->stream, 1);
    return status;
}

typedef struct unpinned_staging {
    const tr_scope *scope;
    const tr_transfer *transfer;
    const tr_copy_plan *plan;
} unpinned_staging;

/* The bounce buffer serves as the staging area of the whole transfer. */
static tailrace_status stage_in_buffer(void *context, tr_section *buffer)
{
    const unpinned_staging *s = context;
    const tailrace_status status =
        pass_through(s->scope, s->transfer, s->plan, buffer->staged, buffer->bytes);
    return status == TAILRACE_OK ? status
                                 : tr_stream_settle(s->scope->backend, s->transfer->stream, status);
}

tailrace_status tr_stage_or_bounce(const tr_scope *scope, const tr_transfer *transfer,
                                   tr_copy_plan plan)
{
    tr_lease lease;
    if (plan.route == TAILRACE_ROUTE_STAGED)
        plan.route = tr_ring_lease(scope, transfer->bytes, plan.staging_bytes, &lease);
    if (plan.route == TAILRACE_ROUTE_STAGED) {
        TR_TRY(tr_stage(scope, transfer, &plan, &lease));
    } else {
        plan.streaming = false; /* the driver reads ordinary memory with the CPU */
        const size_t bytes = tr_round_up(plan.staging_bytes, TR_RING_SLOT_BYTES);
        TR_TRY(tr_bounce(bytes, bytes, stage_in_buffer, &(unpinned_staging){scope, transfer, &plan},
                         NULL));
    }
    tr_route_add(plan.route, transfer->payload);
    return TAILRACE_OK;
}

typedef struct host_move {
    tr_blocks blocks;
    const tr_copy_loop *loop;
} host_move;

static void move_block_on_host(void *context, size_t block)
{
    host_move *move = context;
    tr_blocks_move(&move->blocks, block, NULL, move->loop);
}

tailrace_status tr_move_on_host(const tr_transfer *transfer, const tr_copy_plan *plan)
{
    host_move move;
    move.loop = loop_for(plan);
    tr_blocks_init(&move.blocks, transfer, plan->block_bytes);
    const size_t count = move.blocks.count;

    tr_task_list tasks;
    open_tasks(&tasks, plan, move_block_on_host, &move, count, TR_NUMA_UNKNOWN);
    tailrace_status status;
    for (unsigned turns = 0;;) {
        const size_t finished = tr_tasks_finished(&tasks);
        status = tr_blocks_review(&move.blocks, finished);
        if (status != TAILRACE_OK || finished == count)
            break;
        tr_tasks_release(&tasks, count);
        if (tr_tasks_help(&tasks))
            turns = 0;
        else
            tr_spin(&turns);
    }
    tr_tasks_close(&tasks);
    return status;
}
