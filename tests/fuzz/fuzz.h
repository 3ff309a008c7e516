/* What the fuzz targets share. Each checks what its parser promises, beside what sanitizers see. */
#ifndef TR_TESTS_FUZZ_H
#define TR_TESTS_FUZZ_H

#include <stdint.h>
#include <stdlib.h>

#include "formats/catalog.h"
#include "formats/scanner.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#define CHECK(condition) ((condition) ? (void)0 : abort())

/* A copy with a NUL after it, from malloc. */
char *fuzz_text(const uint8_t *data, size_t bytes);

/* The path of a file that holds the data, until the next call. */
const char *fuzz_file(const uint8_t *data, size_t bytes);

/* Hands a text to a scanner a few bytes at a time, so that tokens straddle pieces. */
typedef struct fuzz_drip {
    const uint8_t *data;
    size_t bytes;
    char piece[8];
} fuzz_drip;

tr_scanner fuzz_scan(fuzz_drip *drip);

/* A parser may refuse, but only by calling the file bad or unsupported. Returns whether it read. */
bool fuzz_accepted(tailrace_status status);

/* `a` must be indexed. */
void fuzz_check_same(const tr_catalog *a, const tr_catalog *b);

#endif
