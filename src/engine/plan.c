#include "engine/plan.h"

#include <stdio.h>

#include "base/size.h"
#include "engine/route.h"

/* These fill a PCIe 5 x16 link even where busy neighbours leave each 3 GB/s. */
#define MAX_THREADS 16

/* One thread's memcpy is over before a team could have woken. */
#define MIN_TEAM_HOST_COPY (1 * TR_MIB)

#define MIN_BLOCK (32 * TR_KIB)
#define MAX_BLOCK (128 * TR_KIB)
#define BLOCKS_PER_THREAD 32

/* The device writes slowly to lines that a core still caches, so staging must be well above the
 * threads' own caches. Beyond that, less of it has a better chance of the shared cache. */
#define STAGING_PER_THREAD (4 * TR_MIB)
#define NARROW_STAGING (16 * TR_MIB)
#define USUAL_STAGING (32 * TR_MIB)
#define WIDE_STAGING (64 * TR_MIB)

/* Each piece costs the link a few microseconds; the team cannot reuse one until it has landed. */
#define MIN_PIECE (512 * TR_KIB)
#define MAX_PIECE (8 * TR_MIB)

/* A relayed copy blocks its caller, which the driver's does not: it has to be worth that. */
#define MIN_RELAYED (4 * TR_MIB)

/* The device reads the shared cache faster than a busy host's memory, and a core's own cache far
 * slower. Ordinary stores so pay once each thread will copy enough more, before the device reads
 * them, to push them out of its own. It takes a long upload to build that lead and repay it. */
#define CACHING_LEAD_PER_THREAD (1 * TR_MIB)
#define MIN_CACHING_UPLOAD (512 * TR_MIB)

/* A smaller host copy may still be in the cache when the program reads it. */
#define MIN_STREAMING_HOST_COPY (16 * TR_MIB)

/* Demoting halves what a thread copies, so it pays only in a team that has time to spare. */
#define MIN_DEMOTING_THREADS 8

/* A block of a file is a system call, which fills it with ordinary stores. A small team is behind
 * the link, and is slowed by half if the device reads right behind it; so its blocks are longer. */
#define MIN_FILE_BLOCK (256 * TR_KIB)
#define MAX_FILE_BLOCK (1 * TR_MIB)
#define WARM_BYTES_IN_FLIGHT (4 * TR_MIB)

/* Storage wants few large reads, and many bytes in flight however few the threads are. */
#define MIN_COLD_BLOCK (1 * TR_MIB)
#define COLD_BYTES_IN_FLIGHT (16 * TR_MIB)

/* File systems let one thread at a time write to a file. A second one only keeps the lock busy. */
#define WRITING_THREADS 2
#define WRITE_BLOCK (2 * TR_MIB)

#define PIPE_STAGING (4 * TR_MIB)

#define GATHER_BLOCK (256 * TR_KIB)

static tailrace_route choose_route(const tailrace_device_info *device, size_t threads,
                                   const tr_copy_request *request)
{
    if (device->backend == TAILRACE_BACKEND_HOST)
        return TAILRACE_ROUTE_HOST;
    if (request->without_peer_access && request->bytes >= MIN_RELAYED && device->registers_memory)
        return TAILRACE_ROUTE_RELAYED;
    if (request->dst != TR_SPACE_PAGEABLE && request->src != TR_SPACE_PAGEABLE)
        return TAILRACE_ROUTE_NOT_PAGEABLE;
    if (request->dst == TR_SPACE_MANAGED || request->src == TR_SPACE_MANAGED)
        return TAILRACE_ROUTE_NOT_PAGEABLE;
    if (request->bytes < TR_PLAN_MIN_STAGED)
        return TAILRACE_ROUTE_SMALL;
    if (threads < 2)
        return TAILRACE_ROUTE_ONE_THREAD;
    if (tr_space_is_host(request->dst) && tr_space_is_host(request->src))
        return TAILRACE_ROUTE_HOST;
    if (device->host_page_tables || !device->registers_memory)
        return TAILRACE_ROUTE_PLATFORM;
    return TAILRACE_ROUTE_STAGED;
}

static size_t choose_block(size_t bytes, size_t threads)
{
    size_t block = MAX_BLOCK;
    while (block > MIN_BLOCK && bytes / block < threads * BLOCKS_PER_THREAD)
        block /= 2;
    return block;
}

typedef struct variant {
    size_t min_bytes;
    size_t staging_bytes; /* at most */
    bool streaming;
    bool caches_when_ahead;
    bool demotes;
} variant;

/* In the order in which they are tried. Each has been the fastest on some host. */
static const variant upload_variants[TR_PLAN_MAX_VARIANTS] = {
    {MIN_CACHING_UPLOAD, USUAL_STAGING, .streaming = true, .caches_when_ahead = true},
    {0, USUAL_STAGING, .streaming = true},
    {TR_PLAN_MIN_VARIED, USUAL_STAGING, .demotes = true},
};

static const variant download_variants[TR_PLAN_MAX_VARIANTS] = {
    {0, WIDE_STAGING, .streaming = true},
    {2 * USUAL_STAGING, USUAL_STAGING, .streaming = true},
    {2 * NARROW_STAGING, NARROW_STAGING, .streaming = true, .demotes = true},
};

static void choose_variant(const tr_copy_request *request, tr_copy_plan *plan)
{
    const variant *all = tr_space_is_host(request->src) ? upload_variants : download_variants;
    const variant *open[TR_PLAN_MAX_VARIANTS] = {all};
    const bool may_demote = request->can_demote && plan->threads >= MIN_DEMOTING_THREADS;
    for (const variant *each = all; each < all + TR_PLAN_MAX_VARIANTS; each++) {
        if (request->bytes >= each->min_bytes && (may_demote || !each->demotes))
            open[plan->variants++] = each;
    }
    plan->variant = request->variant < plan->variants ? request->variant : 0;

    const variant *chosen = open[plan->variant];
    plan->staging_bytes =
        tr_min(request->bytes, tr_min(plan->threads * STAGING_PER_THREAD, chosen->staging_bytes));
    plan->streaming = chosen->streaming;
    plan->demotes = chosen->demotes;
    if (chosen->caches_when_ahead)
        plan->caching_lead_bytes = plan->threads * CACHING_LEAD_PER_THREAD;
}

tr_copy_plan tr_plan_copy(const tailrace_device_info *device, size_t threads,
                          const tr_copy_request *request)
{
    tr_copy_plan plan = {.route = choose_route(device, threads, request)};
    if (plan.route == TAILRACE_ROUTE_RELAYED)
        plan.staging_bytes = tr_min(request->bytes, USUAL_STAGING);
    if (plan.route != TAILRACE_ROUTE_STAGED && plan.route != TAILRACE_ROUTE_HOST)
        return plan;

    const bool alone = plan.route == TAILRACE_ROUTE_HOST && request->bytes < MIN_TEAM_HOST_COPY;
    plan.threads = alone ? 1 : tr_min(threads, MAX_THREADS);
    plan.read_ahead = request->cold_source;
    plan.may_block = request->cold_source;
    plan.block_bytes =
        plan.read_ahead ? MIN_COLD_BLOCK : choose_block(request->bytes, plan.threads);
    plan.min_piece_bytes = MIN_PIECE;
    plan.max_piece_bytes = MAX_PIECE;
    if (plan.route == TAILRACE_ROUTE_STAGED)
        choose_variant(request, &plan);
    else
        plan.streaming = request->bytes >= MIN_STREAMING_HOST_COPY;
    return plan;
}

static tailrace_route choose_file_route(const tailrace_device_info *device,
                                        const tr_file_request *request)
{
    if (!request->on_device)
        return TAILRACE_ROUTE_HOST;
    /* A pipe can block for ever, and so holds neither slots nor workers. */
    if (request->pipe)
        return TAILRACE_ROUTE_ONE_THREAD;
    return device->registers_memory ? TAILRACE_ROUTE_STAGED : TAILRACE_ROUTE_PLATFORM;
}

static size_t choose_file_block(size_t threads, const tr_file_request *request)
{
    if (!request->reading)
        return WRITE_BLOCK;
    size_t block = MIN_FILE_BLOCK;
    const bool is_long = request->on_device && !request->pipe && request->bytes >= NARROW_STAGING;
    while (is_long && block < MAX_FILE_BLOCK && 2 * block * threads <= WARM_BYTES_IN_FLIGHT)
        block *= 2;
    while (request->cold && block * threads < COLD_BYTES_IN_FLIGHT)
        block *= 2;
    return block;
}

/* A warm read stores to the area as fast as the shared cache takes it, so the area is no larger
 * than the team needs. Storage wants room for its reads in flight. */
static size_t choose_file_staging(size_t threads, const tr_file_request *request)
{
    if (request->pipe)
        return PIPE_STAGING;
    if (!request->reading)
        return USUAL_STAGING;
    return request->cold ? WIDE_STAGING
                         : tr_clamp(threads * STAGING_PER_THREAD, NARROW_STAGING, WIDE_STAGING);
}

tr_copy_plan tr_plan_file(const tailrace_device_info *device, size_t threads,
                          const tr_file_request *request)
{
    tr_copy_plan plan = {
        .route = choose_file_route(device, request),
        .threads = tr_min(threads, request->reading ? MAX_THREADS : WRITING_THREADS),
        .staging_bytes = tr_min(request->bytes, choose_file_staging(threads, request)),
        .min_piece_bytes = MIN_PIECE,
        .max_piece_bytes = MAX_PIECE,
        .may_block = true,
    };
    if (request->pipe)
        plan.threads = 1;
    plan.block_bytes = choose_file_block(plan.threads, request);
    return plan;
}

tr_copy_plan tr_plan_gather(const tailrace_device_info *device, size_t threads, size_t bytes)
{
    return (tr_copy_plan){
        .route = device->registers_memory ? TAILRACE_ROUTE_STAGED : TAILRACE_ROUTE_PLATFORM,
        .threads = tr_min(threads, MAX_THREADS),
        .block_bytes = GATHER_BLOCK,
        .staging_bytes = tr_min(bytes, WIDE_STAGING),
        .min_piece_bytes = MIN_PIECE,
        .max_piece_bytes = MAX_PIECE,
        .streaming = true,
    };
}

tr_copy_plan tr_plan_convert(const tailrace_device_info *device, size_t threads, size_t bytes)
{
    tr_copy_plan plan = {
        .route = !device                    ? TAILRACE_ROUTE_HOST
                 : device->registers_memory ? TAILRACE_ROUTE_STAGED
                                            : TAILRACE_ROUTE_PLATFORM,
        .threads = tr_min(threads, MAX_THREADS),
        .staging_bytes = tr_min(bytes, USUAL_STAGING),
        .min_piece_bytes = MIN_PIECE,
        .max_piece_bytes = MAX_PIECE,
        .streaming = device || bytes >= MIN_STREAMING_HOST_COPY,
    };
    plan.block_bytes = choose_block(bytes, plan.threads);
    return plan;
}

tr_plan_text tr_plan_describe(const tr_copy_plan *plan)
{
    tr_plan_text result;
    const char *reason = tr_route_reason(plan->route);
    if (plan->threads == 0)
        snprintf(result.text, sizeof result.text, "%s%s",
                 tr_route_is_ours(plan->route) ? "" : "the driver: ", reason);
    else
        snprintf(result.text, sizeof result.text,
                 "%s: up to %zu thread%s, blocks of %s, %s stores%s", reason, plan->threads,
                 plan->threads == 1 ? "" : "s", tr_format_size(plan->block_bytes).text,
                 plan->streaming ? "streaming" : "cached", plan->demotes ? ", demoted" : "");
    return result;
}
