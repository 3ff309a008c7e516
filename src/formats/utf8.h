#ifndef TR_FORMATS_UTF8_H
#define TR_FORMATS_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a byte that starts no valid sequence decodes to. */
#define TR_UTF8_INVALID UINT32_MAX
#define TR_UTF8_MAX_BYTES 4

/* Decodes the character that `text` starts with, and returns its length: at least 1. */
size_t tr_utf8_decode(const char *text, uint32_t *character);

/* Returns the length, and adds no NUL. */
size_t tr_utf8_encode(uint32_t character, char *bytes);

bool tr_utf8_is_valid(const char *text);

#endif
