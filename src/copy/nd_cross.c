#include "copy/nd_cross.h"

#include <stdalign.h>

#include "base/host.h"
#include "copy/half.h"
#include "copy/nd_loops.h"
#include "engine/stage.h"
#include "memory/scratch.h"

/* A slab of this size crosses at nearly the link's speed. Smaller ones are used if device memory is
 * short. */
#define MAX_SLAB (64 * TR_MIB)
#define MIN_SLAB (1 * TR_MIB)

/* Runs are gathered in the core's first cache, and streamed from there into the ring. */
#define GATHER_BYTES (16 * TR_KIB)

/* A copy between the host and dense memory on the device. */
typedef struct crossing {
    tr_half on_cpu;
    char *device;
    bool upload;
    void *stream;
} crossing;

static void move_section(const crossing *c, tr_section section)
{
    for (tr_nd box; tr_half_next_box(&c->on_cpu, &section, &box);)
        tr_nd_move(&box);
}

static tailrace_status move_on_cpu(const void *contents, tr_section section,
                                   const tr_copy_loop *loop)
{
    const crossing *c = contents;
    if (!c->upload) {
        move_section(c, section);
        return TAILRACE_OK;
    }
    alignas(TR_CACHE_LINE) char gathered[GATHER_BYTES];
    for (size_t done = 0; done < section.bytes; done += GATHER_BYTES) {
        const size_t bytes = tr_min(section.bytes - done, GATHER_BYTES);
        move_section(c, (tr_section){section.offset + done, bytes, gathered});
        tr_copy_loop_run(loop, section.staged + done, 0, gathered, 0, bytes, 1);
    }
    tr_copy_loop_fence();
    return TAILRACE_OK;
}

static tailrace_status move_on_link(const void *contents, const tr_backend *backend,
                                    tr_section section)
{
    const crossing *c = contents;
    char *device = c->device + section.offset;
    return c->upload ? backend->copy_async(device, section.staged, section.bytes, c->stream)
                     : backend->copy_async(section.staged, device, section.bytes, c->stream);
}

/* The device's end of `nd` is dense. */
static tailrace_status cross_dense(const tr_scope *scope, const tr_nd *nd, tr_end host,
                                   void *stream)
{
    if (nd->rank == 0)
        return tailrace_memcpy_async(nd->start[TR_DST], nd->start[TR_SRC], nd->width, stream);

    const size_t bytes = tr_nd_bytes(nd);
    const crossing c = {tr_half_of(nd, host), nd->start[tr_other_end(host)], host == TR_SRC,
                        stream};
    const tr_transfer transfer = {.bytes = bytes,
                                  .payload = bytes,
                                  .upload = c.upload,
                                  .stream = stream,
                                  .on_cpu = move_on_cpu,
                                  .on_link = move_on_link,
                                  .contents = &c};
    const tr_copy_plan plan = tr_plan_gather(tr_scope_device(scope), tr_host_get()->threads, bytes);
    TR_TRY(scope->backend->stream_await_turn(stream));
    return tr_stage_or_bounce(scope, &transfer, plan);
}

static tailrace_status cross_slab(const tr_scope *scope, const tr_nd *slab, tr_end host,
                                  char *scratch, void *stream)
{
    const tr_nd on_link = tr_nd_dense_at(slab, tr_other_end(host), scratch);
    const tr_nd on_device = tr_nd_dense_at(slab, host, scratch);
    if (host == TR_DST)
        TR_TRY(tr_nd_move_on_device(scope, &on_device, stream));
    TR_TRY(cross_dense(scope, &on_link, host, stream));
    return host == TR_SRC ? tr_nd_move_on_device(scope, &on_device, stream) : TAILRACE_OK;
}

static tailrace_status take_scratch(void *stream, size_t *bytes, tailrace_buffer **scratch)
{
    for (;; *bytes /= 2) {
        const tailrace_status status = tr_scratch_take(*bytes, stream, scratch);
        if (status != TAILRACE_ERROR_OUT_OF_MEMORY || *bytes <= MIN_SLAB)
            return status;
    }
}

tailrace_status tr_nd_cross(const tr_scope *scope, const tr_nd *nd, tr_end host, void *stream)
{
    tr_nd whole = *nd;
    tr_nd_sort(&whole, host);
    if (tr_nd_is_dense(&whole, tr_other_end(host)))
        return cross_dense(scope, &whole, host, stream);

    const size_t bytes = tr_nd_bytes(nd);
    size_t slab_bytes = tr_min(bytes, MAX_SLAB);
    tailrace_buffer *scratch;
    TR_TRY(take_scratch(stream, &slab_bytes, &scratch));
    tailrace_status status = TAILRACE_OK;
    for (size_t done = 0; done < bytes && status == TAILRACE_OK;) {
        tr_nd slab;
        tr_nd_box(&whole, done, slab_bytes, &slab);
        status = cross_slab(scope, &slab, host, tailrace_buffer_device_address(scratch), stream);
        done += tr_nd_bytes(&slab);
    }
    return tr_scratch_drop(scratch, stream, status);
}
