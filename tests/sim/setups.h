/* Things that take a program several driver calls to make, on a real driver or the simulated one.
 * All need a started driver, and use device 0. */
#ifndef TR_SIM_SETUPS_H
#define TR_SIM_SETUPS_H

#include "driver_api.h"

/* Reserved addresses, of which each granule may be given memory of its own. */
typedef struct sparse_range {
    tr_cu_address base;
    size_t granule;
    size_t bytes;
    const char *layout;
} sparse_range;

/* `layout` has a letter for each granule:
 *   x  device memory
 *   h  host memory that only the device may touch
 *   c  host memory that the CPU may touch too
 *   .  a hole
 * A '|' between two starts another reservation. Skips the test where the driver cannot make it. */
sparse_range sparse_create(const char *layout);
void sparse_destroy(sparse_range range);

/* Memory from a pool on the host, open to the device. Skips the test where there is no such pool.
 */
tr_cu_address host_pool_allocate(size_t bytes, void **pool);
void host_pool_free(tr_cu_address memory, void *pool);

typedef struct green_context {
    void *handle;  /* for cuGreenCtxDestroy; NULL where the driver has no green contexts */
    void *context; /* to make current */
    void *stream;
} green_context;

green_context green_create(void);

#endif
