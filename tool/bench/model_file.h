/* A safetensors file of random bytes, with the layers of a Llama model: seven large matrices and
 * two small vectors in each. It has no name, so nothing stays behind. Each call reports its
 * failure. */
#ifndef TR_TOOL_BENCH_MODEL_FILE_H
#define TR_TOOL_BENCH_MODEL_FILE_H

#include <stdint.h>

#include "file/file.h"

#define TR_MODEL_TENSORS_PER_LAYER 9
#define TR_MODEL_MAX_LAYERS 11
#define TR_MODEL_MAX_TENSORS (TR_MODEL_MAX_LAYERS * TR_MODEL_TENSORS_PER_LAYER)

typedef struct tr_model_file {
    size_t width; /* a multiple of 128, so that tensors are multiples of 256 bytes */
    size_t layers;

    tailrace_file *file;
    tr_fd_path path; /* also for a child of this process */
    uint64_t header_bytes;
} tr_model_file;

size_t tr_model_tensor_bytes(const tr_model_file *model, size_t tensor);
size_t tr_model_layer_bytes(const tr_model_file *model);
size_t tr_model_largest_bytes(const tr_model_file *model);
void tr_model_tensor_fill(const tr_model_file *model, size_t tensor, void *memory);

/* Leaves the file both on the storage and in the page cache. Starts no thread, and no CUDA. */
bool tr_model_file_create(tr_model_file *model, const char *folder);

#endif
