/* Offers the engine a copy that a program asked of the driver, and counts the outcome.
 *
 * Each function returns true if the engine took the copy: it is then complete on both sides, or
 * `*result` is the driver's code for what failed. Otherwise the driver must make it. The engine is
 * offered only what the driver would surely accept, so every refusal remains the driver's own.
 */
#ifndef TR_PRELOAD_OFFER_H
#define TR_PRELOAD_OFFER_H

#include <stdbool.h>

#include "backend/cuda/abi.h"

typedef struct tr_operand {
    int memory_type; /* as the program declares it */
    tr_cu_address address;
} tr_operand;

bool tr_offer_flat(tr_operand dst, tr_operand src, size_t bytes, void *stream,
                   tr_cu_result *result);
bool tr_offer_2d(const tr_cu_copy_2d *copy, void *stream, tr_cu_result *result);
bool tr_offer_3d(const tr_cu_copy_3d *copy, void *stream, tr_cu_result *result);

/* Counts a batch that the driver has accepted. Batches are never offered. */
void tr_count_batch(const size_t *sizes, size_t copies);

#endif
