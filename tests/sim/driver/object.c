/* What handles stand for, and how a stale one is told from a live one. */
#include "work.h"

#include <string.h>

/* A handle is its object's address, with the object's life in the bits above that. The top bit
 * stays clear, as in a real one. */
enum {
    ADDRESS_BITS = 48,
    LAST_LIFE = 0x7fff
};

tr_sim_object *tr_sim_objects;
static tr_sim_object *spares;

/* A stream that was destroyed still runs its work, and stays in its capture. */
static bool is_in_use(const tr_sim_object *object)
{
    const tr_sim_stream *stream = (const void *)object;
    return object->kind == SIM_STREAM && (stream->head || stream->capture);
}

static tr_sim_object *take_spare(tr_sim_object_kind kind)
{
    for (tr_sim_object **link = &spares; *link; link = &(*link)->next_spare) {
        tr_sim_object *spare = *link;
        if (spare->kind == kind && !is_in_use(spare)) {
            *link = spare->next_spare;
            return spare;
        }
    }
    return NULL;
}

void *tr_sim_object_create(tr_sim_object_kind kind, size_t bytes, tr_sim_context *context,
                           uint64_t *counter)
{
    tr_sim_object *object = take_spare(kind);
    if (object) {
        memset(object + 1, 0, bytes - sizeof *object);
        object->life++;
    } else {
        object = tr_sim_allocate(bytes);
        *object = (tr_sim_object){.kind = kind, .next = tr_sim_objects};
        tr_sim_objects = object;
    }
    object->alive = true;
    object->context = context;
    object->counter = counter;
    if (counter)
        ++*counter;
    return object;
}

void *tr_sim_object_handle(const tr_sim_object *object)
{
    return (void *)((uintptr_t)object | (uintptr_t)object->life << ADDRESS_BITS);
}

void *tr_sim_object_check(void *handle, tr_sim_object_kind kind)
{
    static const char *const names[] = {"stream",           "event", "module", "graph",
                                        "executable graph", "pool"};
    tr_sim_object *object = (void *)((uintptr_t)handle % ((uintptr_t)1 << ADDRESS_BITS));
    if (!object || object->kind != kind)
        tr_sim_abort("%p is no %s", handle, names[kind - SIM_STREAM]);
    if (!object->alive || handle != tr_sim_object_handle(object))
        tr_sim_abort("%s %p is used after it or its context was destroyed",
                     names[kind - SIM_STREAM], handle);
    return object;
}

void tr_sim_object_destroy(tr_sim_object *object)
{
    object->alive = false;
    if (object->counter)
        --*object->counter;
}

void tr_sim_object_recycle(tr_sim_object *object)
{
    tr_sim_object_destroy(object);
    if (object->life < LAST_LIFE) {
        object->next_spare = spares;
        spares = object;
    }
}
