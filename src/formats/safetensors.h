/* A safetensors file is the length of a JSON header, in 8 little-endian bytes; that header; and the
 * tensors' bytes with no gaps. */
#ifndef TR_FORMATS_SAFETENSORS_H
#define TR_FORMATS_SAFETENSORS_H

#include "formats/catalog.h"
#include "formats/scanner.h"

#define TR_SAFETENSORS_PREFIX_BYTES 8
#define TR_SAFETENSORS_MAX_JSON_BYTES 100000000 /* as in the safetensors library */
#define TR_SAFETENSORS_METADATA_KEY "__metadata__"

/* The length that a file's first 8 bytes give, however absurd. */
uint64_t tr_safetensors_json_bytes(const void *prefix);

/* Fills an empty catalog, which the caller frees even on failure, in the order of the file, and
 * indexes it. Offsets count from the header's end. Whether `data_bytes` follow is not checked. */
tailrace_status tr_safetensors_parse(tr_scanner *json, tr_catalog *catalog, uint64_t *data_bytes);

/* Makes all that comes before the data, in memory that the caller frees, and sets each tensor's
 * offset in the file. What could not be read back gives TAILRACE_ERROR_INVALID_ARGUMENT. */
tailrace_status tr_safetensors_write(const tailrace_tensor *tensors, size_t count,
                                     const tailrace_metadata *metadata, size_t metadata_count,
                                     uint64_t *offsets, char **header, size_t *header_bytes);

#endif
