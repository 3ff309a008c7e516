/* Pulls JSON from a source one value at a time, building no tree: traces run to gigabytes, and most
 * of their values are of no use here.
 *
 *     if (tr_scan_enter(scanner, '{')) {
 *         while (tr_scan_member(scanner, key))
 *             tr_scan_skip(scanner);
 *     }
 *
 * Once the state is not TR_SCAN_GOOD it stays so, and every call returns false. A call that meets a
 * value of another type than it reads skips the value, and returns false.
 *
 * It accepts the mistakes that tracers make. formats/strict_json.h builds on it and accepts none.
 */
#ifndef TR_FORMATS_SCANNER_H
#define TR_FORMATS_SCANNER_H

#include <stdint.h>

#include "base/list.h"

#define TR_SCAN_MAX_KEY 48

typedef enum tr_scan_state {
    TR_SCAN_GOOD,
    TR_SCAN_ENDED, /* in the middle of a value */
    TR_SCAN_INVALID,
} tr_scan_state;

/* The next piece of the text, followed by a NUL and valid until the next call. Empty at the end. */
typedef const char *tr_scan_supply(void *source, size_t *length);

typedef struct tr_scanner {
    tr_scan_supply *supply;
    void *source;

    /* The rest starts as zero. */
    tr_scan_state state;
    const char *at, *end;
    uint64_t bytes_to_end;
} tr_scanner;

/* A scanner of a text that is all there, with a NUL after it. */
tr_scanner tr_scan_memory(const char *text, size_t length);

/* The length of UTF-8's byte order mark if the string starts with it, and else 0. */
size_t tr_scan_mark_bytes(const char *text);

/* How many bytes have been consumed. */
uint64_t tr_scan_offset(const tr_scanner *scanner);

char tr_scan_peek_further(tr_scanner *scanner);

/* The first character of what comes next, or NUL. */
static inline char tr_scan_peek(tr_scanner *scanner)
{
    if (scanner->state != TR_SCAN_GOOD || scanner->at == scanner->end)
        return tr_scan_peek_further(scanner);
    scanner->at += *scanner->at == ' ';
    if (*scanner->at > ' ')
        return *scanner->at;
    return tr_scan_peek_further(scanner);
}

/* Whether only white space is left. */
bool tr_scan_is_at_end(tr_scanner *scanner);

/* Steps into an object or an array, as `bracket` says. */
bool tr_scan_enter(tr_scanner *scanner, char bracket);

/* Whether the object or the array has another value. If not, steps out of it. */
bool tr_scan_member(tr_scanner *scanner, char key[TR_SCAN_MAX_KEY]);
bool tr_scan_element(tr_scanner *scanner);

/* A string, or a number, true, false or null as it is spelt. It is cut to fit. */
bool tr_scan_text(tr_scanner *scanner, char *text, size_t capacity);

/* A string of any length, and what was wrong with it. */
typedef struct tr_scan_string {
    TR_LIST(char) text; /* with its NUL; the caller frees the items */
    bool is_cut;        /* for want of memory */
    bool is_malformed;  /* a bare control character, an unknown escape or half a surrogate pair */
    bool had_nul;       /* as an escape; like half a pair, it became U+FFFD */
} tr_scan_string;

/* Reads the string whose quote comes next. */
bool tr_scan_whole_string(tr_scanner *scanner, tr_scan_string *string);

/* A number, quoted or not, times 10 to the `decimals`. False if that does not fit 63 bits,
 * or is spelt in over 128 characters. */
bool tr_scan_number(tr_scanner *scanner, unsigned decimals, int64_t *value);

void tr_scan_skip(tr_scanner *scanner);

#endif
