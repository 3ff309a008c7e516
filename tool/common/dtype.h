/* The element types that --dtype names. */
#ifndef TR_TOOL_COMMON_DTYPE_H
#define TR_TOOL_COMMON_DTYPE_H

#include <stddef.h>

typedef struct tr_dtype {
    const char *name;       /* NumPy's: "float32" */
    const char *short_name; /* counts bits: "f32" */
    const char *code;       /* NumPy's, which counts bytes: "f4" */
    size_t bytes;
} tr_dtype;

/* Finds a type by any of its names, also as other tools spell them: "fp16", "torch.half" or "F16".
 * A code may follow a byte order, as in "<f4". Returns NULL if there is no such type.
 *
 * "u8", "i8" and "f16" are a short name and also the code of a wider type. They count bits, and
 * `other_reading` is set to the wider type, or else to NULL. Tell the user which was taken. */
const tr_dtype *tr_dtype_find(const char *text, const tr_dtype **other_reading);

#endif
