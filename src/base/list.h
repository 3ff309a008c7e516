/* An array that grows. It starts as zero, and is freed with free(list.items). */
#ifndef TR_BASE_LIST_H
#define TR_BASE_LIST_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): a declarator */
#define TR_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Both are false, with the list as it was, if memory runs out. */
#define TR_LIST_RESERVE(list, wanted)                                                              \
    ((wanted) <= (list).capacity ||                                                                \
     tr_list_grow(&(list).items, &(list).capacity, (wanted), sizeof *(list).items))
#define TR_LIST_ADD(list, ...)                                                                     \
    (TR_LIST_RESERVE(list, (list).count + 1) && ((list).items[(list).count++] = __VA_ARGS__, true))

bool tr_list_grow(void *items_field, size_t *capacity, size_t wanted, size_t item_bytes);

#endif
