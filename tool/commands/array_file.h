/* What a .npy or raw file says that it holds, checked against what it does hold. A call that
 * returns false has said why. */
#ifndef TR_TOOL_COMMANDS_ARRAY_FILE_H
#define TR_TOOL_COMMANDS_ARRAY_FILE_H

#include <argp.h>

#include "formats/npy.h"
#include "tool/common/dtype.h"
#include "tool/common/input.h"

#define TR_ARRAY_DTYPE_HELP                                                                        \
    "A raw file's elements: a NumPy name such as float32, or a short one such as f32 or u8, "      \
    "which counts bits"

typedef struct tr_array_file {
    /* These two are set for a raw file, by tr_dtype_find. */
    const tr_dtype *raw_dtype;
    const tr_dtype *other_reading;

    /* A raw file has its dtype's size, kind and byte order here too; its shape is the caller's to
     * set. */
    tr_npy npy;
    char *header; /* which `npy` points into */
    char *result_header;
    size_t result_header_bytes;
} tr_array_file;

/* Takes the value of --dtype. */
void tr_array_file_parse_dtype(tr_array_file *array, const char *text,
                               const struct argp_state *state);

/* Reads up to the data. `raw_flags` are what a raw file needs, for the hint. */
bool tr_array_file_open(tr_array_file *array, tr_input *input, const char *raw_flags);
void tr_array_file_close(tr_array_file *array);

/* Fails unless exactly `bytes` of the file remain, as its shape requires. */
bool tr_array_file_check_size(const tr_array_file *array, const tr_input *input, size_t bytes);

/* Makes the header for a result in C order with the same dtype. A raw file has none. */
bool tr_array_file_make_header(tr_array_file *array, const size_t *shape, size_t dimensions);

/* Such as "uint8" for a raw file, and "<f4" or "structured" for a .npy file. */
typedef struct tr_dtype_text {
    char text[32];
} tr_dtype_text;

tr_dtype_text tr_array_file_dtype(const tr_array_file *array);

#endif
