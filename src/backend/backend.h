/* The table of functions that the CUDA and host back ends both fill in.
 *
 * Arguments are checked above this table. Unless an entry says otherwise it runs inside a scope,
 * and sets the error message when it fails. Streams and events are the back end's own handles.
 */
#ifndef TR_BACKEND_BACKEND_H
#define TR_BACKEND_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tailrace/device.h>
#include <tailrace/kernel.h>
#include <tailrace/status.h>
#include <tailrace/stream.h>

#include "backend/view.h"

/* A context from its creation until it is reset or destroyed, which the bare handle cannot tell.
 *
 * It is never a green context. Memory, events and modules that are made in a green context belong
 * to the device's primary context and outlive the green one, so the primary context stands for
 * both. */
typedef struct tr_context {
    void *handle;
    int device;
    uint64_t witness; /* an allocation that is freed when the context ends */
    uint64_t life;    /* that allocation's id, which is never reused; 0 where contexts cannot end */
} tr_context;

static inline bool tr_context_equal(const tr_context *a, const tr_context *b)
{
    return a->handle == b->handle && a->life == b->life;
}

/* Between `enter` and `leave` the thread has a context, and cannot disturb another thread's graph
 * capture. `leave` puts the thread back as it was. */
typedef struct tr_scope {
    const struct tr_backend *backend;
    void *context; /* that owns what is made here: in a green context, the primary one */
    int device;
    bool pushed;
    int capture_mode;
} tr_scope;

typedef enum tr_space {
    TR_SPACE_PAGEABLE, /* unknown to the driver */
    TR_SPACE_PINNED,
    TR_SPACE_DEVICE, /* all that the CPU cannot reach, even if its pages are the host's */
    TR_SPACE_MANAGED,
} tr_space;

/* What is at an address. It says nothing of later bytes of pageable memory, which may be pinned. */
typedef struct tr_place {
    tr_space space;
    size_t extent; /* bytes from the address to the end of its allocation; SIZE_MAX if pageable */
    int device;    /* of device memory */
    const void *context;  /* that the memory belongs to, or NULL */
    bool may_have_holes;  /* it belongs to no context: `extent` may be that of a reservation */
    bool maps_host_pages; /* it is host memory from cuMemCreate or from a pool */
} tr_place;

typedef enum tr_allocation {
    TR_ALLOCATE_DEVICE,
    TR_ALLOCATE_PINNED,
    TR_ALLOCATE_WRITE_COMBINED,
    TR_ALLOCATE_MANAGED,
    TR_ALLOCATE_MANAGED_FOR_CPU, /* attached to the host, until `managed_attach` */
} tr_allocation;

/* Flags of an event. */
enum {
    TR_EVENT_TIMED = 1 << 0,
    TR_EVENT_SLEEPS = 1 << 1, /* a wait for it frees the core, and ends a little later */
};

/* A kernel's image, loaded in one context. */
typedef struct tr_module {
    void *handle;
    void *function;
} tr_module;

typedef struct tr_backend {
    tailrace_backend id;
    int device_count;
    const tailrace_device_info *devices;

    /* These open a scope, or need none. */
    tailrace_status (*device_current)(int *device);
    tailrace_status (*device_select)(int device);
    /* In the stream's context; for a default stream, in the thread's. */
    tailrace_status (*enter)(void *stream, tr_scope *scope);
    /* Fails with TAILRACE_ERROR_CONTEXT_LOST once the context has ended. If the thread is in a
     * green context of that one it stays there, so that the default stream keeps its meaning. */
    tailrace_status (*enter_context)(const tr_context *context, tr_scope *scope);
    /* In the device's primary context, unless the thread's is of that device. */
    tailrace_status (*enter_device)(int device, tr_scope *scope);
    void (*leave)(tr_scope *scope);

    tailrace_status (*context_of)(const tr_scope *scope, tr_context *context);
    tailrace_status (*device_wait)(void);

    /* The stream is of `scope->context`, so it outlives a green context. */
    tailrace_status (*stream_create)(const tailrace_stream_options *options, void **stream);
    void (*stream_destroy)(void *stream);
    tailrace_status (*stream_priority)(void *stream, int *priority);
    tailrace_status (*stream_query)(void *stream, bool *done);
    tailrace_status (*stream_wait)(void *stream);
    /* Blocks until work enqueued now could start. That is more than `stream_wait`, which may ignore
     * the default stream's work that a blocking stream would follow. */
    tailrace_status (*stream_await_turn)(void *stream);
    tailrace_status (*stream_wait_event)(void *stream, void *event);
    tailrace_status (*stream_is_capturing)(void *stream, bool *capturing);

    tailrace_status (*event_create)(unsigned flags, void **event);
    void (*event_destroy)(void *event);
    tailrace_status (*event_record)(void *event, void *stream);
    tailrace_status (*event_query)(void *event, bool *done);
    tailrace_status (*event_wait)(void *event);
    tailrace_status (*event_elapsed)(void *start, void *end, double *seconds);

    tailrace_status (*allocate)(tr_allocation type, size_t bytes, void **address);
    void (*free)(tr_allocation type, void *address);
    tailrace_status (*device_address)(void *pinned, void **address);
    tailrace_status (*locate)(const void *address, tr_place *place);

    /* The rest of this group is NULL on a back end that locates all memory as pageable.
     * `pin` gives TAILRACE_ERROR_UNSUPPORTED where the driver does not allow it. Memory that the
     * CPU may not write must be pinned `read_only`, which not every GPU can do. */
    tailrace_status (*pin)(void *address, size_t bytes, bool read_only);
    tailrace_status (*unpin)(void *address);
    tailrace_status (*free_bytes)(size_t *bytes);
    tailrace_status (*peer_reachable)(int device, int peer, bool *reachable);
    tailrace_status (*peer_enable)(int peer);
    /* The whole allocation becomes the stream's, or the CPU's, in the stream's order. */
    tailrace_status (*managed_attach)(void *address, bool to_gpu, void *stream);
    tailrace_status (*managed_prefetch)(void *address, size_t bytes, int device, void *stream);
    tailrace_status (*managed_advise)(void *address, size_t bytes, tailrace_advice advice,
                                      int device);
    /* For a place that may have holes: sets its `extent` to the bytes that are mapped without a
     * gap, counting no further than `bytes` needs. Mappings join up across reservations. */
    tailrace_status (*measure_mapped)(const void *address, size_t bytes, tr_place *place);
    /* As cudaMemcpy and cudaMemcpyAsync. TAILRACE_ERROR_INVALID_ARGUMENT means that nothing moved.
     */
    tailrace_status (*copy)(void *dst, const void *src, size_t bytes);
    tailrace_status (*copy_async)(void *dst, const void *src, size_t bytes, void *stream);
    /* These three only enqueue, in one call or in several. */
    tailrace_status (*copy_list)(const tr_copy_list *list, void *stream);
    tailrace_status (*copy_strided)(const tr_copy *copy);
    tailrace_status (*fill)(const tr_fill *fill);

    /* Calls `run` in the stream's order, with a copy of `data`. NULL where GPU code runs. */
    tailrace_status (*launch_twin)(void *stream, void (*run)(void *data), const void *data,
                                   size_t bytes);
    /* NULL where twins run. */
    tailrace_status (*module_load)(const void *image, const char *name, tr_module *module);
    void (*module_unload)(const tr_module *module);
    tailrace_status (*launch)(const tr_module *module, const tailrace_launch *launch, void *stream);
} tr_backend;

/* The process's back end, picked by the first call. Fails in a child forked after CUDA started. */
tailrace_status tr_backend_get(const tr_backend **backend);

/* Why there is no GPU, once the host back end has been picked; otherwise an empty text. */
const char *tr_backend_host_reason(void);

/* Whether the host back end was picked although a CUDA driver is installed, because that driver
 * could not start. False if the user asked for the host, or hid the GPUs with CUDA_VISIBLE_DEVICES.
 * Call tr_backend_get first. */
bool tr_backend_driver_failed(void);

tailrace_status tr_backend_check_device(const tr_backend *backend, int device);

/* Gets the back end and opens a scope, as the entries of the same names do. */
tailrace_status tr_enter(void *stream, tr_scope *scope);
tailrace_status tr_enter_device(int device, tr_scope *scope);
tailrace_status tr_enter_context(const tr_context *context, tr_scope *scope);

/* Closes the scope and passes `status` on: `return tr_leave(&scope, last_call())`. */
tailrace_status tr_leave(tr_scope *scope, tailrace_status status);

/* Fails if the context has been reset or destroyed. Its objects must not reach the driver then. */
tailrace_status tr_context_check(const tr_context *context);

/* Fails unless a stream's scope is in the context of the `object` that it is to be used with. */
tailrace_status tr_scope_require(const tr_scope *scope, const tr_context *context,
                                 const char *object);

/* Fails with TAILRACE_ERROR_UNSUPPORTED if the stream is being captured into a graph. Waiting for
 * such a stream, or tying it to work outside the graph, would ruin the capture. `what` names the
 * work for the message, such as "a pipeline". */
tailrace_status tr_refuse_capture(const tr_scope *scope, void *stream, const char *what);

/* Waits for the stream, also after a failure, which may have left work in it. Gives the first
 * failure, with its message. */
tailrace_status tr_stream_settle(const tr_backend *backend, void *stream, tailrace_status status);

static inline const tailrace_device_info *tr_scope_device(const tr_scope *scope)
{
    return &scope->backend->devices[scope->device];
}

/* Whether managed memory migrates, so that hints mean something. */
static inline bool tr_scope_moves_pages(const tr_scope *scope)
{
    return scope->backend->managed_prefetch && tr_scope_device(scope)->concurrent_managed;
}

/* A Tegra before Xavier does not see the CPU's caches, so the CPU cannot cache pinned memory. */
static inline bool tr_device_lacks_io_coherence(const tailrace_device_info *device)
{
    return device->backend == TAILRACE_BACKEND_CUDA && device->integrated &&
           device->compute_major * 10 + device->compute_minor < 72;
}

static inline bool tr_space_is_host(tr_space space)
{
    return space == TR_SPACE_PAGEABLE || space == TR_SPACE_PINNED;
}

static inline bool tr_is_on_other_gpu(const tr_scope *scope, tr_place place)
{
    return place.space == TR_SPACE_DEVICE && place.device != scope->device;
}

/* Device memory of another GPU, or of another context on this one. */
static inline bool tr_is_elsewhere(const tr_scope *scope, tr_place place)
{
    return tr_is_on_other_gpu(scope, place) ||
           (place.space == TR_SPACE_DEVICE && place.context && place.context != scope->context);
}

/* A kernel cannot reach memory that is elsewhere, though a copy can. */
static inline bool tr_kernel_reaches(const tr_scope *scope, tr_place place)
{
    return !tr_space_is_host(place.space) && !tr_is_elsewhere(scope, place);
}

/* CUDA's handles for its two default streams. NULL means the first. */
#define TR_STREAM_LEGACY ((void *)1)
#define TR_STREAM_PER_THREAD ((void *)2)

static inline bool tr_stream_is_default(const void *stream)
{
    return !stream || stream == TR_STREAM_LEGACY || stream == TR_STREAM_PER_THREAD;
}

#endif
