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

static void move_stretch(const link_leg *leg, tr_stretch stretch)
{
    for (size_t done = 0; done < stretch.bytes;) {
        const tr_nd box = tr_nd_box(&leg->nd, stretch.offset + done, stretch.bytes - done);
        const tr_nd on_host = tr_nd_packed_at(&box, tr_other_end(leg->host), stretch.packed + done);
        tr_nd_move(&on_host);
        done += tr_nd_bytes(&box);
    }
}

static tailrace_status move_on_cpu(const void *contents, tr_stretch stretch,
                                   const tr_copy_loop *loop)
{
    const link_leg *leg = contents;
    if (leg->host == TR_DST) {
        move_stretch(leg, stretch);
        return TAILRACE_OK;
    }
    alignas(TR_CACHE_LINE) char gathered[GATHER_BYTES];
    for (size_t done = 0; done < stretch.bytes; done += GATHER_BYTES) {
        const size_t bytes = tr_min(stretch.bytes - done, GATHER_BYTES);
        move_stretch(leg, (tr_stretch){stretch.offset + done, bytes, gathered});
        tr_copy_loop_run(loop, stretch.packed + done, 0, gathered, 0, bytes, 1);
    }
    tr_copy_loop_fence();
    return TAILRACE_OK;
}

static tailrace_status move_on_link(const void *contents, const tr_backend *backend,
                                    tr_stretch stretch)
{
    const link_leg *leg = contents;
    char *ends[2];
    ends[leg->host] = stretch.packed;
    ends[tr_other_end(leg->host)] = leg->nd.start[tr_other_end(leg->host)] + stretch.offset;
    return backend->copy_async(ends[TR_DST], ends[TR_SRC], stretch.bytes, leg->stream);
}

static tailrace_status run_link_leg(const tr_scope *scope, const link_leg *leg)
{
    const tr_nd *nd = &leg->nd;
    if (nd->rank == 0)
        return tailrace_memcpy_async(nd->start[TR_DST], nd->start[TR_SRC], nd->width, leg->stream);

    const size_t bytes = tr_nd_bytes(nd);
    const tr_cargo cargo = {.bytes = bytes,
                            .payload = bytes,
                            .upload = leg->host == TR_SRC,
                            .stream = leg->stream,
                            .on_cpu = move_on_cpu,
                            .on_link = move_on_link,
                            .contents = leg};
    const tr_copy_plan plan = tr_plan_gather(tr_scope_device(scope), tr_host_get()->threads, bytes);
    TR_TRY(scope->backend->stream_await_turn(leg->stream));
    return tr_stage_anyhow(scope, &cargo, plan);
}

static tailrace_status cross_slab(const tr_scope *scope, const tr_nd *slab, tr_end host,
                                  char *scratch, void *stream)
{
    const link_leg leg = {tr_nd_packed_at(slab, tr_other_end(host), scratch), host, stream};
    const tr_nd on_device = tr_nd_packed_at(slab, host, scratch);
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
    if (tr_nd_is_packed(&whole.nd, tr_other_end(host)))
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
