#include "backend/stream.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/process.h"
#include "base/sized.h"

#define MAX_STREAMS 65536

struct tailrace_stream {
    atomic_bool in_use;
    bool owned;
    void *handle;
    tr_context context; /* unset for a default stream, which is that of the calling thread */
};

/* A `void *stream` takes one of these or a cudaStream_t, and C cannot tell them apart. Keeping ours
 * in one array lets the address tell. Pages of it that are never used cost nothing. */
static tailrace_stream *all_streams(void)
{
    static tailrace_stream own[MAX_STREAMS];
    return tr_process_share(TR_SHARED_STREAMS, own);
}

static bool is_ours(const void *stream)
{
    return (uintptr_t)stream - (uintptr_t)all_streams() < MAX_STREAMS * sizeof(tailrace_stream);
}

static tailrace_status add_stream(const tr_scope *scope, void *handle, bool owned,
                                  tailrace_stream **stream)
{
    tr_context context = {0};
    if (!tr_stream_is_default(handle))
        TR_TRY(scope->backend->context_of(scope, &context));

    tailrace_stream *streams = all_streams();
    for (tailrace_stream *entry = streams; entry < streams + MAX_STREAMS; entry++) {
        if (!atomic_load(&entry->in_use) && !atomic_exchange(&entry->in_use, true)) {
            entry->owned = owned;
            entry->handle = handle;
            entry->context = context;
            *stream = entry;
            return TAILRACE_OK;
        }
    }
    return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "%d streams exist, which is the limit",
                   MAX_STREAMS);
}

tailrace_status tr_stream_enter(void *stream, tr_scope *scope, void **handle)
{
    if (!is_ours(stream)) {
        *handle = stream;
        return tr_enter(stream, scope);
    }
    tailrace_stream *ours = stream;
    if (!atomic_load_explicit(&ours->in_use, memory_order_relaxed))
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "the stream has been destroyed");
    *handle = ours->handle;
    if (tr_stream_is_default(ours->handle))
        return tr_enter(ours->handle, scope);
    return tr_enter_context(&ours->context, scope);
}

tailrace_status tailrace_stream_create(const tailrace_stream_options *options,
                                       tailrace_stream **stream)
{
    TR_REQUIRE(stream);
    tailrace_stream_options settings;
    TR_TRY(TR_SIZED_READ(tailrace_stream_options, options, &settings));

    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    void *handle;
    tailrace_status status = scope.backend->stream_create(&settings, &handle);
    if (status == TAILRACE_OK) {
        status = add_stream(&scope, handle, true, stream);
        if (status != TAILRACE_OK)
            scope.backend->stream_destroy(handle);
    }
    return tr_leave(&scope, status);
}

tailrace_status tailrace_stream_wrap(void *handle, tailrace_stream **stream)
{
    TR_REQUIRE(stream);
    tr_scope scope;
    TR_TRY(tr_stream_enter(handle, &scope, &handle));
    return tr_leave(&scope, add_stream(&scope, handle, false, stream));
}

void tailrace_stream_destroy(tailrace_stream *stream)
{
    if (!stream || !atomic_load(&stream->in_use))
        return;
    tr_scope scope;
    if (stream->owned && tr_enter_context(&stream->context, &scope) == TAILRACE_OK) {
        scope.backend->stream_destroy(stream->handle);
        tr_leave(&scope, TAILRACE_OK);
    }
    atomic_store(&stream->in_use, false);
}

void *tailrace_stream_handle(const tailrace_stream *stream)
{
    return stream ? stream->handle : NULL;
}

tailrace_status tailrace_stream_priority(tailrace_stream *stream, int *priority)
{
    TR_REQUIRE(priority);
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    return tr_leave(&scope, scope.backend->stream_priority(handle, priority));
}

tailrace_status tailrace_stream_query(tailrace_stream *stream, bool *done)
{
    TR_REQUIRE(done);
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    return tr_leave(&scope, scope.backend->stream_query(handle, done));
}

tailrace_status tailrace_stream_wait(tailrace_stream *stream)
{
    tr_scope scope;
    void *handle;
    TR_TRY(tr_stream_enter(stream, &scope, &handle));
    return tr_leave(&scope, scope.backend->stream_wait(handle));
}
