/* What a new safetensors file holds, and where. */
#ifndef TR_TENSORS_SAVE_H
#define TR_TENSORS_SAVE_H

#include <tailrace/tensors.h>

typedef struct tr_safetensors_layout {
    char *header;
    size_t header_bytes;
    tailrace_tensor *tensors; /* the caller's, as structs of our size */
    size_t *order;            /* their indices, as they follow the header with no gaps */
} tr_safetensors_layout;

/* Checks the arguments of tailrace_safetensors_save. Free the layout after a failure too. */
tailrace_status tr_safetensors_lay_out(const tailrace_tensor *tensors, const void *const *addresses,
                                       size_t count, const tailrace_metadata *metadata,
                                       size_t metadata_count, tr_safetensors_layout *layout);
void tr_safetensors_layout_free(const tr_safetensors_layout *layout);

#endif
