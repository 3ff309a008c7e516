/* Arrays in .npy and safetensors files, read into and saved from memory of any kind.
 * docs/formats.md has the rules and the limits.
 *
 * A malformed file gives TAILRACE_ERROR_BAD_FILE. A sound one that is not read, such as another
 * format or a header past a limit, gives TAILRACE_ERROR_UNSUPPORTED. Names and metadata are text
 * from the file: escape them for a terminal. */
#ifndef TAILRACE_TENSORS_H
#define TAILRACE_TENSORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tailrace/batch.h>
#include <tailrace/buffer.h>
#include <tailrace/dtype.h>
#include <tailrace/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A dense array as it lies in memory. Reading turns big-endian elements into little-endian ones,
 * and `descr` says so. Only the fields of a structure keep the byte order that `descr` gives each.
 * Elements are never reordered: heed `fortran_order`. */
typedef struct tailrace_tensor {
    size_t struct_size;
    const char *name; /* UTF-8; "" for the array of a .npy file */
    tailrace_dtype dtype;
    /* NumPy's description of an element, as a Python literal in UTF-8: "'<f4'" with its quotes, or
     * "[('x', '<f4'), ('y', '|u1')]". NULL for a type that .npy lacks. Saving reads it only if
     * `dtype` is TAILRACE_DTYPE_OTHER. */
    const char *descr;
    size_t dimensions; /* 0 for a scalar; at most 64 */
    const size_t *shape;
    bool fortran_order; /* the first index varies fastest, not the last; only in .npy */
    size_t bytes;       /* may be 0 */
} tailrace_tensor;

typedef struct tailrace_metadata {
    const char *key; /* both are UTF-8 */
    const char *value;
} tailrace_metadata;

typedef enum tailrace_format {
    TAILRACE_FORMAT_NPY = 1,
    TAILRACE_FORMAT_SAFETENSORS = 2,
} tailrace_format;

/* The tensors of a file or of a sharded checkpoint, numbered in the order in which they are stored.
 * What it hands out is valid until it is closed. Many threads may use it at once. */
typedef struct tailrace_tensors tailrace_tensors;

/* Reads and checks the headers, and needs no GPU. `path` is a .npy or safetensors file, the JSON
 * index of a checkpoint, or a model's folder. The contents tell which, not the name. From a pipe,
 * each read must come later in the file than the one before. */
tailrace_status tailrace_tensors_open(const char *path, tailrace_tensors **tensors);

/* NULL is ignored. */
void tailrace_tensors_close(tailrace_tensors *tensors);

typedef struct tailrace_tensors_info {
    size_t struct_size;
    tailrace_format format;
    size_t count;
    uint64_t bytes;                    /* of all the tensors */
    size_t files;                      /* that hold them */
    const tailrace_metadata *metadata; /* by key; where shards disagree, the first one's */
    size_t metadata_count;
    uint64_t warm_bytes, cold_bytes, direct_bytes; /* as in tailrace_file_info, over those files */
} tailrace_tensors_info;

tailrace_status tailrace_tensors_describe(const tailrace_tensors *tensors,
                                          tailrace_tensors_info *info);

tailrace_status tailrace_tensors_get(const tailrace_tensors *tensors, size_t index,
                                     tailrace_tensor *tensor);

/* TAILRACE_ERROR_INVALID_ARGUMENT if there is no such tensor. */
tailrace_status tailrace_tensors_find(const tailrace_tensors *tensors, const char *name,
                                      size_t *index);

/* Reads tensor indices[i] to addresses[i], as one tailrace_file_read_batch. NULL `indices` stands
 * for 0 to count - 1. An empty tensor's address is not used. `options` may be NULL. */
tailrace_status tailrace_tensors_read(tailrace_tensors *tensors, const size_t *indices,
                                      void *const *addresses, size_t count,
                                      const tailrace_batch_options *options);

/* The same into one new buffer of device memory, on the device of the options' stream. Fills
 * `addresses` with device pointers, each a multiple of 256. The buffer is the caller's to destroy,
 * and may outlive `tensors`. */
tailrace_status tailrace_tensors_load(tailrace_tensors *tensors, const size_t *indices,
                                      size_t count, const tailrace_batch_options *options,
                                      void **addresses, tailrace_buffer **buffer);

/* A tensor or a slice of it, and where that goes. Fields that are zero ask for the whole tensor, as
 * it is stored. Each of the four arrays has an entry for every dimension of the tensor. */
typedef struct tailrace_tensor_part {
    size_t struct_size; /* the same in every part of a call */
    size_t index;       /* of the tensor */
    void *dst;          /* the slice's first element, in memory of any kind */

    const size_t *start;   /* the first index; NULL for 0 */
    const size_t *shape;   /* how many indices, which may be 0; NULL for the tensor's shape */
    const ptrdiff_t *step; /* from one index to the next, of either sign; NULL for 1 */
    /* In bytes, as in tailrace_nd_range. NULL for no gaps, in the tensor's own order. */
    const ptrdiff_t *dst_strides;

    tailrace_dtype dtype; /* to convert to, as tailrace_memcpy_convert does */
    /* `dst` is host memory that no stream is using. If every part says so, the stream is ignored
     * and CUDA is not called, so the read takes no GPU memory and works in a forked child. */
    bool on_host;
} tailrace_tensor_part;

/* Reads all parts as one job, which is complete on return. They are checked before any byte moves,
 * and their destinations must not overlap. `progress` counts the bytes of the narrower type. Types
 * of less than a byte can only be read whole. `options` may be NULL. */
tailrace_status tailrace_tensors_read_parts(tailrace_tensors *tensors,
                                            const tailrace_tensor_part *parts, size_t count,
                                            const tailrace_batch_options *options);

/* Saving writes a file as tailrace_file_create does: whole, or not at all. A tensor's `bytes` must
 * agree with its shape. A type or an order that the format lacks gives TAILRACE_ERROR_UNSUPPORTED.
 * `options` may be NULL; its `durable` is as for tailrace_file_commit. */

tailrace_status tailrace_npy_save(const char *path, const tailrace_tensor *tensor,
                                  const void *address, const tailrace_batch_options *options);

/* Each of `tensors` has its `struct_size` set, and a name of its own. */
tailrace_status tailrace_safetensors_save(const char *path, const tailrace_tensor *tensors,
                                          const void *const *addresses, size_t count,
                                          const tailrace_metadata *metadata, size_t metadata_count,
                                          const tailrace_batch_options *options);

#ifdef __cplusplus
}
#endif

#endif
