/* The files that people most often mistake for a .npy or safetensors file. */
#ifndef TR_FORMATS_OTHER_FORMAT_H
#define TR_FORMATS_OTHER_FORMAT_H

#include <stddef.h>

#include <tailrace/status.h>

#define TR_HDF5_MAGIC "\x89HDF\r\n\x1a\n"

/* Returns TAILRACE_OK if a file's first 12 bytes are of no such format. Otherwise the message says
 * that the file is not `wanted`, what it is, and what to do. A format that holds data gives
 * TAILRACE_ERROR_UNSUPPORTED, and what a failed download leaves gives TAILRACE_ERROR_BAD_FILE. */
tailrace_status tr_refuse_other_format(const void *file, size_t bytes, const char *wanted);

#endif
