/* Numbers distinct keys from 0, in the order in which they are first seen. It starts as zero. */
#ifndef TR_TOOL_DOCTOR_INDEX_H
#define TR_TOOL_DOCTOR_INDEX_H

#include <stdint.h>

#include "base/list.h"

/* No key, event or step: wherever the doctor keeps the number of one. */
#define TR_NONE UINT32_MAX

typedef struct tr_index {
    TR_LIST(char) bytes;    /* the keys, each followed by a NUL */
    TR_LIST(uint32_t) ends; /* of each key's NUL; `ends.count` is the number of keys */
    uint32_t *slots;
    size_t slot_count;
} tr_index;

/* The key's number, new if need be. TR_NONE if memory runs out, or the keys pass 4 GiB. */
uint32_t tr_index_add(tr_index *index, const void *key, size_t length);

/* Unaligned, followed by a NUL, and valid until the next key is added. */
const char *tr_index_key(const tr_index *index, uint32_t number);

void tr_index_free(tr_index *index);

#endif
