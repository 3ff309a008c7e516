#include "weights/plan.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/size.h"

/* A group below this fraction of a slot would take a whole one and hide almost no copying. */
#define SMALL_SHARE 8

/* Groups start out as staged, and the steps of the plan take them from there. */
#define UNDECIDED TAILRACE_HOLDING_STAGED

/* A step of the plan: it gives `holding` to undecided groups, as far as `room` goes. */
typedef struct step {
    tailrace_holding holding;
    size_t room;
    size_t largest; /* that it considers */
    bool from_files;
} step;

/* What the group would take of the step's room; SIZE_MAX if the step is not for it. */
static size_t cost_of(const step *s, const tr_group_facts *group, tailrace_holding now)
{
    if (now != UNDECIDED || group->bytes > s->largest)
        return SIZE_MAX;
    if (s->holding == TAILRACE_HOLDING_RESIDENT)
        return group->bytes;
    if (group->in_file != s->from_files)
        return SIZE_MAX;
    if (s->holding == TAILRACE_HOLDING_PACKED)
        return group->bytes;
    const bool usable = group->aligned || s->holding != TAILRACE_HOLDING_IN_PLACE;
    return group->can_pin && usable ? group->pin_bytes : SIZE_MAX;
}

/* Takes groups evenly along the order of use, and gives the room that they took. The kernels of a
 * resident group then hide its neighbours' copies, and a pinned group crosses the link while the
 * CPU stages another. The second round fills what the first has left. */
static size_t spread(const tr_weights_request *request, step s, tailrace_holding *holdings)
{
    size_t total = 0;
    for (size_t i = 0; i < request->count; i++) {
        const size_t cost = cost_of(&s, &request->groups[i], holdings[i]);
        total += cost == SIZE_MAX ? 0 : cost;
    }
    const double share = (double)s.room / (double)tr_max(total, 1);
    size_t taken = 0;
    double due = 0;
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < request->count; i++) {
            const size_t cost = cost_of(&s, &request->groups[i], holdings[i]);
            if (cost == SIZE_MAX)
                continue;
            due += share * (double)cost;
            const bool is_due = round > 0 || due >= (double)taken + (double)cost / 2;
            if (is_due && cost <= s.room - taken) {
                holdings[i] = s.holding;
                taken += cost;
            }
        }
    }
    return taken;
}

/* Pins groups of both kinds. Those in memory go first, since they take no more RAM. */
static void pin(tr_weights_request *left, tailrace_holding holding, tailrace_holding *holdings)
{
    left->pinned_bytes -=
        spread(left, (step){holding, left->pinned_bytes, SIZE_MAX, false}, holdings);
    const size_t room = tr_min(left->pinned_bytes, left->spare_ram);
    const size_t taken = spread(left, (step){holding, room, SIZE_MAX, true}, holdings);
    left->pinned_bytes -= taken;
    left->spare_ram -= taken;
}

static void pack(tr_weights_request *left, bool from_files, tailrace_holding *holdings)
{
    const step packing = {TAILRACE_HOLDING_PACKED, left->spare_ram, SIZE_MAX, from_files};
    const size_t taken = spread(left, packing, holdings);
    left->spare_ram -= taken;
    left->pinned_bytes = tr_minus(left->pinned_bytes, taken);
}

static int by_size(const void *a, const void *b)
{
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

/* Groups that are larger than a slot must be resident. The smallest slot that the budget allows
 * leaves the most room for resident groups, and so the least to copy. */
static tailrace_status choose_slots(size_t *sizes, size_t count, size_t budget,
                                    tr_weights_plan *plan)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += sizes[i];
    if (total <= budget)
        return TAILRACE_OK;
    qsort(sizes, count, sizeof *sizes, by_size);
    for (plan->slots = TR_WEIGHTS_MAX_SLOTS; plan->slots > 0; plan->slots--) {
        size_t larger = total;
        for (size_t i = 0; i < count; i++) {
            larger -= sizes[i];
            plan->slot_bytes = sizes[i];
            if (larger + plan->slots * plan->slot_bytes <= budget)
                return TAILRACE_OK;
        }
    }
    return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY,
                   "a device budget of %s is too small: the least that would do is %s (%zu bytes)",
                   tr_format_size(budget).text, tr_format_size(sizes[count - 1]).text,
                   sizes[count - 1]);
}

static tailrace_status size_slots(const tr_weights_request *request, tr_weights_plan *plan)
{
    size_t *sizes = calloc(request->count + 1, sizeof *sizes);
    if (!sizes)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory to plan the weights");
    size_t count = 0;
    for (size_t i = 0; i < request->count; i++) {
        if (plan->holdings[i] == UNDECIDED)
            sizes[count++] = request->groups[i].bytes;
    }
    const tailrace_status status = choose_slots(sizes, count, request->device_bytes, plan);
    free(sizes);
    return status;
}

static void choose_resident(const tr_weights_request *request, tr_weights_plan *plan)
{
    for (size_t i = 0; i < request->count; i++) {
        if (plan->holdings[i] == UNDECIDED && request->groups[i].bytes > plan->slot_bytes) {
            plan->holdings[i] = TAILRACE_HOLDING_RESIDENT;
            plan->resident_bytes += request->groups[i].bytes;
        }
    }
    const size_t room = request->device_bytes - plan->slots * plan->slot_bytes;
    const size_t largest[] = {plan->slot_bytes / SMALL_SHARE, SIZE_MAX};
    for (size_t i = 0; i < TR_COUNT_OF(largest); i++) {
        const step stay = {TAILRACE_HOLDING_RESIDENT, room - plan->resident_bytes, largest[i],
                           false};
        plan->resident_bytes += spread(request, stay, plan->holdings);
    }
}

tailrace_status tr_weights_plan_make(const tr_weights_request *request, tr_weights_plan *plan)
{
    *plan = (tr_weights_plan){.holdings = plan->holdings};
    for (size_t i = 0; i < request->count; i++)
        plan->holdings[i] = UNDECIDED;
    tr_weights_request left = *request;
    if (request->shares_memory)
        pin(&left, TAILRACE_HOLDING_IN_PLACE, plan->holdings);
    TR_TRY(size_slots(request, plan));
    choose_resident(request, plan);
    if (request->pack) {
        pack(&left, false, plan->holdings);
        pack(&left, true, plan->holdings);
    }
    pin(&left, TAILRACE_HOLDING_PINNED, plan->holdings);
    for (size_t i = 0; i < request->count; i++) {
        if (plan->holdings[i] == UNDECIDED && request->groups[i].in_file)
            plan->holdings[i] = TAILRACE_HOLDING_FILE;
    }
    return TAILRACE_OK;
}

tr_weights_plan_text tr_weights_plan_print(const tr_weights_request *request,
                                           const tr_weights_plan *plan)
{
    static const char *const names[] = {
        [TAILRACE_HOLDING_RESIDENT] = "resident on the device",
        [TAILRACE_HOLDING_IN_PLACE] = "used in place",
        [TAILRACE_HOLDING_PINNED] = "streamed from pinned memory",
        [TAILRACE_HOLDING_PACKED] = "streamed packed",
        [TAILRACE_HOLDING_STAGED] = "streamed from ordinary memory",
        [TAILRACE_HOLDING_FILE] = "streamed from files",
    };
    tr_weights_plan_text out = {""};
    size_t at = 0;
    for (size_t holding = 0; holding < TR_COUNT_OF(names); holding++) {
        size_t groups = 0;
        size_t bytes = 0;
        for (size_t i = 0; i < request->count; i++) {
            groups += plan->holdings[i] == holding;
            bytes += plan->holdings[i] == holding ? request->groups[i].bytes : 0;
        }
        if (groups > 0)
            at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s: %s in %zu group%s\n",
                                   names[holding], tr_format_size(bytes).text, groups,
                                   groups == 1 ? "" : "s");
    }
    if (plan->slots > 0)
        snprintf(out.text + at, sizeof out.text - at, "slots: %zu of %s%s\n", plan->slots,
                 tr_format_size(plan->slot_bytes).text,
                 plan->slots == 1 ? ", too few to copy while kernels run" : "");
    return out;
}
