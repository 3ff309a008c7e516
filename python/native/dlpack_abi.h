/* Our own declarations of what DLPack 1 lays down in memory. The tests hold them to NumPy, PyTorch,
 * CuPy and JAX, in both directions. */
#ifndef TR_PYTHON_DLPACK_ABI_H
#define TR_PYTHON_DLPACK_ABI_H

#include <stdint.h>

#define TR_DL_MAJOR 1
#define TR_DL_MINOR 1 /* which added the 8-bit floats */

#define TR_DL_READ_ONLY 1 /* a flag */

/* Capsules are renamed by the consumer, who then owes the call of `release`. */
#define TR_DL_OLD "dltensor"
#define TR_DL_OLD_TAKEN "used_dltensor"
#define TR_DL_VERSIONED "dltensor_versioned"
#define TR_DL_VERSIONED_TAKEN "used_dltensor_versioned"

typedef struct tr_dl_tensor {
    void *base;
    int32_t device_type;
    int32_t device;
    int32_t dimensions;
    uint8_t type_code;
    uint8_t type_bits;
    uint16_t type_lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for C order */
    uint64_t offset;  /* in bytes, from `base` */
} tr_dl_tensor;

typedef struct tr_dl_old {
    tr_dl_tensor tensor;
    void *owner;
    void (*release)(struct tr_dl_old *self); /* may be NULL, and may be called on any thread */
} tr_dl_old;

/* Only the fields up to `release` are the same in every major version. */
typedef struct tr_dl_versioned {
    uint32_t major;
    uint32_t minor;
    void *owner;
    void (*release)(struct tr_dl_versioned *self);
    uint64_t flags;
    tr_dl_tensor tensor;
} tr_dl_versioned;

#endif
