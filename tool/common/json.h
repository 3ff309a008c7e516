/* Writes one indented JSON document, valid whatever the values hold.
 *
 *     tr_json json = tr_json_begin(stdout);
 *     tr_json_array(&json, "sizes");
 *     tr_json_count(&json, NULL, 4096);
 *     tr_json_close(&json);
 *     tr_json_end(&json);
 *
 * `key` is NULL inside an array. Write errors are left on the stream.
 */
#ifndef TR_TOOL_COMMON_JSON_H
#define TR_TOOL_COMMON_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct tr_json {
    FILE *stream;
    unsigned depth;  /* up to 64 */
    uint64_t arrays; /* a bit for each open level, the innermost lowest: set for an array */
    bool empty;      /* the innermost level has no member yet */
} tr_json;

/* Opens the outermost object, and closes all that is open. */
tr_json tr_json_begin(FILE *stream);
void tr_json_end(tr_json *json);

void tr_json_object(tr_json *json, const char *key);
void tr_json_array(tr_json *json, const char *key);
void tr_json_close(tr_json *json);

/* NULL gives null. Bytes that are not UTF-8 become U+FFFD. */
void tr_json_string(tr_json *json, const char *key, const char *value);
void tr_json_count(tr_json *json, const char *key, uint64_t value);
/* NaN and the infinities give null. */
void tr_json_number(tr_json *json, const char *key, double value);
void tr_json_bool(tr_json *json, const char *key, bool value);
void tr_json_null(tr_json *json, const char *key);

/* One string with its quotes, for those who lay out their JSON themselves. */
void tr_json_print_string(const char *text, FILE *stream);

#endif
