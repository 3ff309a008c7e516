/* JSON as its standard has it, read through callbacks that know what should come next.
 *
 * Anything else gives TAILRACE_ERROR_BAD_FILE, with the offset. A string that holds U+0000, and
 * nesting past the limit, give TAILRACE_ERROR_UNSUPPORTED. */
#ifndef TR_FORMATS_STRICT_JSON_H
#define TR_FORMATS_STRICT_JSON_H

#include <tailrace/status.h>

#include "formats/scanner.h"

#define TR_STRICT_MAX_DEPTH 128 /* as in the safetensors library */

typedef struct tr_strict {
    tr_scanner *scanner;
    tr_scan_string string;
    unsigned depth;
} tr_strict;

/* Each must read or skip one value. */
typedef tailrace_status tr_member_reader(tr_strict *in, const char *key, void *context);
typedef tailrace_status tr_element_reader(tr_strict *in, size_t index, void *context);

/* A whole text, which must be one object. */
tailrace_status tr_strict_document(tr_scanner *scanner, tr_member_reader *read, void *context);

tailrace_status tr_strict_object(tr_strict *in, tr_member_reader *read, void *context);
tailrace_status tr_strict_array(tr_strict *in, tr_element_reader *read, void *context);

/* Valid UTF-8, until the next call. */
tailrace_status tr_strict_string(tr_strict *in, const char **text);

/* Digits alone, below 2^64. */
tailrace_status tr_strict_count(tr_strict *in, size_t *count);

tailrace_status tr_strict_skip(tr_strict *in);

#endif
