/* Which groups of weights stay on the GPU, and how the others are held. These are pure functions.
 */
#ifndef TR_WEIGHTS_PLAN_H
#define TR_WEIGHTS_PLAN_H

#include <tailrace/weights.h>

/* One slot is read, one has arrived, and one is being filled. */
#define TR_WEIGHTS_MAX_SLOTS 3

#define TR_WEIGHTS_ALIGNMENT 256

typedef struct tr_group_facts {
    size_t bytes;     /* on the device, with the padding of its ranges */
    size_t pin_bytes; /* that are not pinned yet */
    bool can_pin;     /* all of those */
    bool in_file;     /* some of it, so that pinning or packing it takes RAM */
    bool aligned;     /* well enough for kernels to read it where it is */
} tr_group_facts;

typedef struct tr_weights_request {
    const tr_group_facts *groups;
    size_t count;
    size_t device_bytes;
    size_t pinned_bytes;
    size_t spare_ram;
    bool pack;
    bool shares_memory; /* the GPU's memory is the host's */
} tr_weights_request;

typedef struct tr_weights_plan {
    tailrace_holding *holdings; /* the caller's array, with room for each group */
    size_t slots;
    size_t slot_bytes;
    size_t resident_bytes;
} tr_weights_plan;

tailrace_status tr_weights_plan_make(const tr_weights_request *request, tr_weights_plan *plan);

typedef struct tr_weights_plan_text {
    char text[768];
} tr_weights_plan_text;

tr_weights_plan_text tr_weights_plan_print(const tr_weights_request *request,
                                           const tr_weights_plan *plan);

static inline bool tr_holding_streams(tailrace_holding holding)
{
    return holding != TAILRACE_HOLDING_RESIDENT && holding != TAILRACE_HOLDING_IN_PLACE;
}

#endif
