#include "tool/doctor/index.h"

#include "base/util.h"

static size_t key_start(const tr_index *index, uint32_t number)
{
    return number == 0 ? 0 : (size_t)index->ends.items[number - 1] + 1;
}

static size_t key_length(const tr_index *index, uint32_t number)
{
    return index->ends.items[number] - key_start(index, number);
}

const char *tr_index_key(const tr_index *index, uint32_t number)
{
    return index->bytes.items + key_start(index, number);
}

/* A word at a time, as the names of kernels run to kilobytes. */
static uint64_t hash(const char *key, size_t length)
{
    uint64_t state = length;
    for (size_t done = 0; done < length; done += sizeof state) {
        uint64_t word = 0;
        if (length - done >= sizeof word)
            memcpy(&word, key + done, sizeof word);
        else
            memcpy(&word, key + done, length - done);
        state = (state ^ word) * 0x9e3779b97f4a7c15;
        state ^= state >> 32;
    }
    return state;
}

/* The slot that holds the key's number, or the free one where it would go. */
static uint32_t *find_slot(const tr_index *index, const void *key, size_t length)
{
    for (size_t place = hash(key, length);; place++) {
        uint32_t *slot = &index->slots[place & (index->slot_count - 1)];
        if (*slot == TR_NONE || (key_length(index, *slot) == length &&
                                 memcmp(tr_index_key(index, *slot), key, length) == 0))
            return slot;
    }
}

static bool double_slots(tr_index *index)
{
    const size_t count = tr_max(2 * index->slot_count, 64);
    uint32_t *slots = malloc(count * sizeof *slots);
    if (!slots)
        return false;
    memset(slots, 0xff, count * sizeof *slots);
    free(index->slots);
    index->slots = slots;
    index->slot_count = count;
    for (uint32_t i = 0; i < index->ends.count; i++)
        *find_slot(index, tr_index_key(index, i), key_length(index, i)) = i;
    return true;
}

uint32_t tr_index_add(tr_index *index, const void *key, size_t length)
{
    if (2 * index->ends.count >= index->slot_count && !double_slots(index))
        return TR_NONE;
    uint32_t *slot = find_slot(index, key, length);
    if (*slot != TR_NONE)
        return *slot;

    const size_t end = index->bytes.count + length;
    if (end >= UINT32_MAX || !TR_LIST_RESERVE(index->bytes, end + 1) ||
        !TR_LIST_ADD(index->ends, (uint32_t)end))
        return TR_NONE;
    memcpy(index->bytes.items + index->bytes.count, key, length);
    index->bytes.items[end] = '\0';
    index->bytes.count = end + 1;
    *slot = (uint32_t)(index->ends.count - 1);
    return *slot;
}

void tr_index_free(tr_index *index)
{
    free(index->bytes.items);
    free(index->ends.items);
    free(index->slots);
    *index = (tr_index){0};
}
