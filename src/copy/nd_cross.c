#include "copy/nd_cross.h"

#include <stdalign.h>

#include "base/host.h"
#include "copy/nd_loops.h"
#include "engine/stage.h"
#include "memory/buffer.h"

/* A staged copy of this much is near the link's speed. With less memory free, less will do. */
#define MAX_SLAB (128 * TR_MIB)
#define MIN_SLAB (1 * TR_MIB)

/* Runs are gathered in the core's first cache, and streamed from there into the ring. */
#define GATHER_BYTES (16 * TR_KIB)

/* A copy whose device end is packed. */
typedef struct link_leg {
    tr_nd nd;
    tr_end host;
    void *stream;
} link_leg;

static void move_section(const link_leg *leg, tr_section section)
{
    for (size_t done = 0; done < section.bytes;) {
        const tr_nd box = tr_nd_box(&leg->nd, section.offset + done, section.bytes - done);
        const tr_nd on_host = tr_nd_dense_at(&box, tr_other_end(leg->host), section.staged + done);
        tr_nd_move(&on_host);
        done += tr_nd_bytes(&box);
    }
}

static tailrace_status move_on_cpu(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    const link_leg *leg = contents;
    if (leg->host == TR_DST) {
        move_section(leg, section);
        return TAILRACE_OK;
    }
    alignas(TR_CACHE_LINE) char gathered[GATHER_BYTES];
    for (size_t done = 0; done < section.bytes; done += GATHER_BYTES) {
        const size_t bytes = tr_min(section.bytes - done, GATHER_BYTES);
        move_section(leg, (tr_section){section.offset + done, bytes, gathered});
        tr_copy_loop_run(loop, section.staged + done, 0, gathered, 0, bytes, 1);
    }
    tr_copy_loop_fence();
    return TAILRACE_OK;
}

static tailrace_status move_on_link(const void *contents, const tr_backend *backend,
                                    tr_section section)
{
    const link_leg *leg = contents;
    char *ends[2];
    ends[leg->host] = section.staged;
    ends[tr_other_end(leg->host)] = leg->nd.start[tr_other_end(leg->host)] + section.offset;
    return backend->copy_async(ends[TR_DST], ends[TR_SRC], section.bytes, leg->stream);
}

static tailrace_status run_link_leg(const tr_scope *scope, const link_leg *leg)
{
    const tr_nd *nd = &leg->nd;
    if (nd->rank == 0)
        return tailrace_memcpy_async(nd->start[TR_DST], nd->start[TR_SRC], nd->width, leg->stream);

    const size_t bytes = tr_nd_bytes(nd);
    const tr_transfer transfer = {.bytes = bytes,
                                  .payload = bytes,
                                  .upload = leg->host == TR_SRC,
                                  .stream = leg->stream,
                                  .on_cpu = move_on_cpu,
                                  .on_link = move_on_link,
                                  .contents = leg};
    const tr_copy_plan plan = tr_plan_gather(tr_scope_device(scope), tr_host_get()->threads, bytes);
    TR_TRY(scope->backend->stream_await_turn(leg->stream));
    return tr_stage_or_bounce(scope, &transfer, plan);
}

static tailrace_status cross_slab(const tr_scope *scope, const tr_nd *slab, tr_end host,
                                  char *scratch, void *stream)
{
    const link_leg leg = {tr_nd_dense_at(slab, tr_other_end(host), scratch), host, stream};
    const tr_nd on_device = tr_nd_dense_at(slab, host, scratch);
    if (host == TR_DST)
        TR_TRY(tr_nd_move_on_device(&on_device, stream));
    TR_TRY(run_link_leg(scope, &leg));
    return host == TR_SRC ? tr_nd_move_on_device(&on_device, stream) : TAILRACE_OK;
}

static tailrace_status take_scratch(void *stream, size_t *bytes, tailrace_buffer **scratch)
{
    for (;; *bytes /= 2) {
        const tailrace_buffer_options options = {sizeof options, *bytes,
                                                 .kind = TAILRACE_MEMORY_DEVICE};
        const tailrace_status status = tailrace_buffer_create_async(&options, stream, scratch);
        if (status != TAILRACE_ERROR_OUT_OF_MEMORY || *bytes <= MIN_SLAB)
            return status;
    }
}

tailrace_status tr_nd_cross(const tr_scope *scope, const tr_nd *nd, tr_end host, void *stream)
{
    link_leg whole = {*nd, host, stream};
    tr_nd_sort(&whole.nd, host);
    if (tr_nd_is_dense(&whole.nd, tr_other_end(host)))
        return run_link_leg(scope, &whole);

    const size_t bytes = tr_nd_bytes(nd);
    size_t slab_bytes = tr_min(bytes, MAX_SLAB);
    tailrace_buffer *scratch;
    TR_TRY(take_scratch(stream, &slab_bytes, &scratch));
    tailrace_status status = TAILRACE_OK;
    for (size_t done = 0; done < bytes && status == TAILRACE_OK;) {
        const tr_nd slab = tr_nd_box(&whole.nd, done, slab_bytes);
        status = cross_slab(scope, &slab, host, tailrace_buffer_device_address(scratch), stream);
        done += tr_nd_bytes(&slab);
    }
    return tr_nd_drop_temporary(scratch, stream, status);
}

tailrace_status tr_nd_drop_temporary(tailrace_buffer *buffer, void *stream, tailrace_status status)
{
    const tr_error_text cause = tr_error_save();
    if (tailrace_buffer_destroy_async(buffer, stream) != TAILRACE_OK)
        tr_buffer_discard(buffer); /* which waits for the device */
    return tr_fail_as(status, &cause);
}
