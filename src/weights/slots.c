#include "weights/slots.h"

#include <stdlib.h>
#include <unistd.h>

#include "async/io_thread.h"
#include "weights/order.h"

typedef struct slot {
    tr_slots *all;
    char *address;
    size_t group; /* that is in it or on its way; or TR_NO_GROUP */
    size_t holds;
    uint64_t used_at; /* in releases so far */
    void *filled;     /* an event behind the last copy into it */
    void *released;   /* an event behind all the kernels that have read it */
    tr_io_request request;
} slot;

/* Timed events of a group's latest fetch. They are read only for a report. */
typedef struct timing {
    void *began, *ended;
    void *wanted; /* where the user's stream came to need the group */
    bool was_wanted;
} timing;

struct tr_slots {
    const tr_backend *backend;
    tr_context context;
    pid_t process; /* that started the fetches */
    tr_source *source;
    /* Apart, so that a thread's copies never stand behind a fetch that waits for its slot. */
    void *stream_of_gpu, *stream_of_cpu;
    slot items[TR_WEIGHTS_MAX_SLOTS];
    size_t count;
    tr_use_order order;
    timing *timings;
    uint64_t releases, fetches, misses;
};

static slot *slot_of(tr_slots *all, size_t group)
{
    for (slot *each = all->items; each < all->items + all->count; each++) {
        if (each->group == group)
            return each;
    }
    return NULL;
}

static tailrace_status enqueue_fetch(const slot *into, void *stream)
{
    tr_slots *all = into->all;
    const timing *times = &all->timings[into->group];
    TR_TRY(all->backend->stream_wait_event(stream, into->filled));
    TR_TRY(all->backend->stream_wait_event(stream, into->released));
    TR_TRY(all->backend->event_record(times->began, stream));
    TR_TRY(tr_source_send(all->source, &all->source->groups[into->group], into->address, stream));
    TR_TRY(all->backend->event_record(times->ended, stream));
    return all->backend->event_record(into->filled, stream);
}

/* A fetch that failed may have left copies in flight, with no event behind them. */
static tailrace_status fetch(void *argument)
{
    const slot *into = argument;
    const tr_slots *all = into->all;
    void *stream =
        all->source->groups[into->group].needs_cpu ? all->stream_of_cpu : all->stream_of_gpu;
    const tailrace_status status = enqueue_fetch(into, stream);
    return status == TAILRACE_OK ? status : tr_stream_settle(all->backend, stream, status);
}

/* Waits for the slot's request. If that failed or was withdrawn, the slot is empty. */
static tailrace_status settle(slot *one)
{
    const tailrace_status status = tr_io_request_wait(&one->request);
    if (status != TAILRACE_OK) {
        one->request.status = TAILRACE_OK;
        one->group = TR_NO_GROUP;
    }
    return status;
}

/* Withdraws the slot's request, and gives false if that is already under way. */
static bool call_off(slot *one)
{
    tr_io_request_withdraw(&one->request);
    if (!tr_io_request_has_ended(&one->request))
        return false;
    settle(one);
    return true;
}

/* The slot must be settled. */
static tailrace_status start_fetch(slot *into, size_t group)
{
    tr_slots *all = into->all;
    into->group = group;
    all->timings[group].was_wanted = false;
    all->fetches++;
    const tailrace_status status = all->source->groups[group].needs_cpu
                                       ? tr_io_request_send(&into->request, all)
                                       : fetch(into);
    if (status != TAILRACE_OK)
        into->group = TR_NO_GROUP;
    return status;
}

/* The groups that should be in the slots that nobody holds, in the order of their use. */
typedef struct forecast {
    size_t groups[TR_WEIGHTS_MAX_SLOTS];
    size_t count;
} forecast;

static bool foresees(const forecast *coming, size_t group)
{
    for (size_t i = 0; i < coming->count; i++) {
        if (coming->groups[i] == group)
            return true;
    }
    return false;
}

/* It starts with `first`, unless that is TR_NO_GROUP. */
static forecast foresee(tr_slots *all, size_t first)
{
    size_t room = 0;
    for (size_t i = 0; i < all->count; i++)
        room += all->items[i].holds == 0;
    forecast coming = {{first}, first != TR_NO_GROUP};
    tr_use_order ahead = all->order;
    for (size_t i = 0; i < 2 * all->count && coming.count < room; i++) {
        const size_t group = tr_use_order_guess(&ahead);
        const slot *present = slot_of(all, group);
        if (!foresees(&coming, group) && !(present && present->holds > 0))
            coming.groups[coming.count++] = group;
    }
    return coming;
}

/* Of the slots that are not needed, the one whose kernels were enqueued first. */
static slot *spare_slot(tr_slots *all, const forecast *coming)
{
    slot *best = NULL;
    for (slot *each = all->items; each < all->items + all->count; each++) {
        if (each->holds == 0 && !foresees(coming, each->group) &&
            (!best || each->used_at < best->used_at))
            best = each;
    }
    return best;
}

/* Never waits for a thread. A failure is left for the acquire that needs the group to report. */
static void fetch_ahead(tr_slots *all)
{
    const forecast coming = foresee(all, TR_NO_GROUP);
    for (size_t i = 0; i < coming.count; i++) {
        if (slot_of(all, coming.groups[i]))
            continue;
        slot *into = spare_slot(all, &coming);
        if (!into || !call_off(into) || start_fetch(into, coming.groups[i]) != TAILRACE_OK)
            return;
    }
}

/* The guess was wrong, so the fetches that have not begun make way. */
static tailrace_status fetch_now(tr_slots *all, size_t group, slot **into)
{
    for (size_t i = 0; i < all->count; i++)
        call_off(&all->items[i]);
    const forecast coming = foresee(all, group);
    *into = spare_slot(all, &coming);
    if (!*into)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                       "group %zu finds no slot, as other groups hold all %zu", group, all->count);
    all->misses++;
    settle(*into);
    return start_fetch(*into, group);
}

/* A fetch that was under way at a fork never ends in the child. */
static void forget_parents_fetches(tr_slots *all)
{
    const pid_t process = getpid();
    for (size_t i = 0; all->process != process && i < all->count; i++) {
        settle(&all->items[i]);
        if (all->items[i].holds == 0)
            all->items[i].group = TR_NO_GROUP;
    }
    all->process = process;
}

tailrace_status tr_slots_acquire(tr_slots *slots, size_t group, void *stream, char **address)
{
    forget_parents_fetches(slots);
    tr_use_order_learn(&slots->order, group);
    slot *found = slot_of(slots, group);
    if (!found)
        TR_TRY(fetch_now(slots, group, &found));
    timing *times = &slots->timings[group];
    if (!times->was_wanted)
        TR_TRY(slots->backend->event_record(times->wanted, stream));
    const tailrace_status status = settle(found);
    TR_TRY(tr_source_check(&slots->source->groups[group]));
    TR_TRY(status);
    TR_TRY(slots->backend->stream_wait_event(stream, found->filled));
    times->was_wanted = true;
    found->holds++;
    *address = found->address;
    fetch_ahead(slots);
    return TAILRACE_OK;
}

tailrace_status tr_slots_release(tr_slots *slots, size_t group, void *stream)
{
    slot *found = slot_of(slots, group);
    if (!found || found->holds == 0)
        return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT, "group %zu is not held", group);
    /* Another stream may have read the slot too, and the one event has to stand for both. */
    TR_TRY(slots->backend->stream_wait_event(stream, found->released));
    TR_TRY(slots->backend->event_record(found->released, stream));
    found->holds--;
    found->used_at = ++slots->releases;
    fetch_ahead(slots);
    return TAILRACE_OK;
}

tailrace_status tr_slots_measure(tr_slots *slots, tailrace_weights_info *info)
{
    const tr_backend *backend = slots->backend;
    info->fetches = slots->fetches;
    info->misses = slots->misses;
    for (size_t i = 0; i < slots->source->count; i++) {
        const timing *times = &slots->timings[i];
        bool over = times->was_wanted;
        if (over)
            TR_TRY(backend->event_query(times->ended, &over));
        if (over)
            TR_TRY(backend->event_query(times->wanted, &over));
        if (!over)
            continue;
        double copied;
        double waited;
        TR_TRY(backend->event_elapsed(times->began, times->ended, &copied));
        TR_TRY(backend->event_elapsed(times->wanted, times->ended, &waited));
        info->timed_bytes += slots->source->facts[i].bytes;
        info->copy_seconds += copied;
        info->wait_seconds += waited > 0 ? waited : 0;
    }
    return TAILRACE_OK;
}

/* Until it has learned better, it expects the groups in the order of their numbers, in a circle. */
static tailrace_status prepare_groups(tr_slots *all, const tailrace_holding *holdings)
{
    size_t first = TR_NO_GROUP;
    for (size_t i = 0; i < all->source->count; i++) {
        if (!tr_holding_streams(holdings[i]))
            continue;
        if (first == TR_NO_GROUP)
            first = i;
        else
            tr_use_order_assume(&all->order, all->order.last, i);
        tr_use_order_assume(&all->order, tr_use_order_move(&all->order, i), first);
        TR_TRY(all->backend->event_create(TR_EVENT_TIMED, &all->timings[i].began));
        TR_TRY(all->backend->event_create(TR_EVENT_TIMED, &all->timings[i].ended));
        TR_TRY(all->backend->event_create(TR_EVENT_TIMED, &all->timings[i].wanted));
    }
    return TAILRACE_OK;
}

tailrace_status tr_slots_create(const tr_scope *scope, tr_source *source,
                                const tr_weights_plan *plan, char *memory, tr_slots **slots)
{
    const tr_backend *backend = scope->backend;
    tr_slots *all = *slots = malloc(sizeof *all);
    if (all)
        *all = (tr_slots){
            backend, .process = getpid(), .source = source,
            .order = {calloc(source->count, sizeof(tr_neighbours)), TR_NO_GROUP, TR_NO_GROUP},
            .timings = calloc(source->count, sizeof(timing))};
    if (!all || !all->order.neighbours || !all->timings)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for the slots of the weights");
    TR_TRY(backend->context_of(scope, &all->context));

    /* With the highest priority, the kernel that unpacks does not wait behind the program's. */
    const tailrace_stream_options urgent = {sizeof urgent, INT16_MIN, .non_blocking = true};
    TR_TRY(backend->stream_create(&urgent, &all->stream_of_gpu));
    TR_TRY(backend->stream_create(&urgent, &all->stream_of_cpu));
    while (all->count < plan->slots) {
        slot *one = &all->items[all->count];
        *one = (slot){all, memory + all->count * plan->slot_bytes, TR_NO_GROUP,
                      .request = {fetch, one, .context = all->context}};
        all->count++;
        TR_TRY(backend->event_create(0, &one->filled));
        TR_TRY(backend->event_create(0, &one->released));
    }
    TR_TRY(prepare_groups(all, plan->holdings));
    fetch_ahead(all);
    return TAILRACE_OK;
}

static void destroy_each(void (*destroy)(void *), void *const *handles, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (handles[i])
            destroy(handles[i]);
    }
}

static void destroy_handles(const tr_slots *all)
{
    const tr_backend *backend = all->backend;
    for (const slot *one = all->items; one < all->items + all->count; one++)
        destroy_each(backend->event_destroy, (void *[]){one->filled, one->released}, 2);
    for (const timing *t = all->timings; t < all->timings + all->source->count; t++)
        destroy_each(backend->event_destroy, (void *[]){t->began, t->ended, t->wanted}, 3);
    destroy_each(backend->stream_destroy, (void *[]){all->stream_of_gpu, all->stream_of_cpu}, 2);
}

void tr_slots_destroy(tr_slots *slots)
{
    if (!slots)
        return;
    for (size_t i = 0; i < slots->count; i++)
        call_off(&slots->items[i]);
    for (size_t i = 0; i < slots->count; i++)
        settle(&slots->items[i]);
    tr_scope scope;
    if (slots->stream_of_gpu && tr_enter_context(&slots->context, &scope) == TAILRACE_OK) {
        destroy_handles(slots);
        tr_leave(&scope, TAILRACE_OK);
    }
    free(slots->timings);
    free(slots->order.neighbours);
    free(slots);
}
