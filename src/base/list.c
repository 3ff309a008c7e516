#include "base/list.h"

#include "base/util.h"

bool tr_list_grow(void *items_field, size_t *capacity, size_t wanted, size_t item_bytes)
{
    const size_t larger = tr_max(wanted, *capacity + *capacity / 2 + 16);
    void *items;
    memcpy(&items, items_field, sizeof items);
    items = reallocarray(items, larger, item_bytes);
    if (!items)
        return false;
    memcpy(items_field, &items, sizeof items);
    *capacity = larger;
    return true;
}
