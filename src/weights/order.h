/* Learns the order in which groups are used.
 *
 * A guess rests on the last two groups, so that one which is used twice in a step, as a tied
 * embedding is, can have a different successor each time. */
#ifndef TR_WEIGHTS_ORDER_H
#define TR_WEIGHTS_ORDER_H

#include <stddef.h>
#include <stdint.h>

#define TR_NO_GROUP SIZE_MAX

/* What came before and after a group, on the last two occasions that began differently. */
typedef struct tr_neighbours {
    struct {
        size_t before, after;
    } latest, earlier;
} tr_neighbours;

/* A place in the order. A copy of it can be moved ahead without changing what was learned. */
typedef struct tr_use_order {
    tr_neighbours *neighbours; /* of each group */
    size_t before, last;
} tr_use_order;

/* Sets what is guessed to follow `group`, until something else has. */
static inline void tr_use_order_assume(tr_use_order *order, size_t group, size_t after)
{
    order->neighbours[group] = (tr_neighbours){{TR_NO_GROUP, after}, {TR_NO_GROUP, after}};
}

static inline size_t tr_use_order_move(tr_use_order *order, size_t group)
{
    order->before = order->last;
    order->last = group;
    return group;
}

static inline void tr_use_order_learn(tr_use_order *order, size_t group)
{
    tr_neighbours *known = &order->neighbours[order->last];
    if (known->latest.before != order->before)
        known->earlier = known->latest;
    known->latest.before = order->before;
    known->latest.after = group;
    tr_use_order_move(order, group);
}

/* Moves on to the group that is likely to come next, and gives it. */
static inline size_t tr_use_order_guess(tr_use_order *order)
{
    const tr_neighbours *known = &order->neighbours[order->last];
    const size_t before = order->before;
    return tr_use_order_move(order,
                             known->earlier.before == before && known->latest.before != before
                                 ? known->earlier.after
                                 : known->latest.after);
}

#endif
