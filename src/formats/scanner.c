#include "formats/scanner.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "formats/utf8.h"

#define MAX_NUMBER 128 /* characters */
#define MAX_EXPONENT 1000
#define MAX_MAGNITUDE 4000000000000000000 /* so that two values can be subtracted */
#define REPLACEMENT 0xfffd

/* Text being collected, in `whole` if that is set. If not, what does not fit is dropped. */
typedef struct sink {
    char *text;
    size_t length, room;
    tr_scan_string *whole;
} sink;

static void append(tr_scan_string *string, const char *bytes, size_t length)
{
    if (!TR_LIST_RESERVE(string->text, string->text.count + length + 1)) {
        string->is_cut = true;
        return;
    }
    memcpy(string->text.items + string->text.count, bytes, length);
    string->text.count += length;
}

static void collect(sink *out, const char *bytes, size_t length)
{
    if (out->whole) {
        append(out->whole, bytes, length);
        return;
    }
    length = tr_min(length, out->room - out->length);
    memcpy(out->text + out->length, bytes, length);
    out->length += length;
}

static void forgive(sink *out, bool is_malformed)
{
    if (out->whole)
        out->whole->is_malformed |= is_malformed;
}

static bool fail(tr_scanner *scanner, tr_scan_state state)
{
    if (scanner->state == TR_SCAN_GOOD)
        scanner->state = state;
    return false;
}

/* Each piece ends in a NUL, which stops the loops over it. */
static bool next_piece(tr_scanner *scanner)
{
    size_t length;
    scanner->at = scanner->supply(scanner->source, &length);
    scanner->end = scanner->at + length;
    scanner->bytes_to_end += length;
    return length > 0;
}

static inline bool has_more(tr_scanner *scanner)
{
    return scanner->at != scanner->end || next_piece(scanner);
}

static const char *supply_nothing(void *source, size_t *length)
{
    (void)source;
    *length = 0;
    return "";
}

tr_scanner tr_scan_memory(const char *text, size_t length)
{
    return (tr_scanner){
        .supply = supply_nothing, .at = text, .end = text + length, .bytes_to_end = length};
}

size_t tr_scan_mark_bytes(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

uint64_t tr_scan_offset(const tr_scanner *scanner)
{
    return scanner->bytes_to_end - (uint64_t)(scanner->end - scanner->at);
}

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

bool tr_scan_is_at_end(tr_scanner *scanner)
{
    while (has_more(scanner)) {
        const char *at = scanner->at;
        while (is_space(*at))
            at++;
        scanner->at = at;
        if (at != scanner->end)
            return false;
    }
    return true;
}

char tr_scan_peek_further(tr_scanner *scanner)
{
    if (scanner->state != TR_SCAN_GOOD)
        return '\0';
    if (tr_scan_is_at_end(scanner))
        fail(scanner, TR_SCAN_ENDED);
    else if (!*scanner->at)
        fail(scanner, TR_SCAN_INVALID);
    return *scanner->at;
}

static char take(tr_scanner *scanner)
{
    if (has_more(scanner))
        return *scanner->at++;
    fail(scanner, TR_SCAN_ENDED);
    return '\0';
}

static void collect_character(sink *out, uint32_t character)
{
    const bool is_half = character >= 0xd800 && character <= 0xdfff;
    forgive(out, is_half);
    if (out->whole)
        out->whole->had_nul |= character == 0;
    char bytes[TR_UTF8_MAX_BYTES];
    collect(out, bytes, tr_utf8_encode(character == 0 || is_half ? REPLACEMENT : character, bytes));
}

/* After the backslash. Exporters leave Windows paths unescaped, so any letter may follow. */
static uint32_t read_escape(tr_scanner *scanner, sink *out)
{
    static const char letters[] = "bfnrt\"\\/", meanings[] = "\b\f\n\r\t\"\\/";
    const char letter = take(scanner);
    if (letter != 'u') {
        const char *known = strchr(letters, letter);
        forgive(out, !known || !letter);
        return (unsigned char)(known ? meanings[known - letters] : letter);
    }
    char digits[5] = "";
    for (size_t i = 0; i < 4 && has_more(scanner) && *scanner->at &&
                       strchr("0123456789abcdefABCDEF", *scanner->at);
         i++)
        digits[i] = *scanner->at++;
    forgive(out, !digits[3]);
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* A run of escapes, in which two may be the halves of one character. */
static void read_escapes(tr_scanner *scanner, sink *out)
{
    uint32_t unit = read_escape(scanner, out);
    while (unit >> 10 == 0xd800 >> 10 && has_more(scanner) && *scanner->at == '\\') {
        scanner->at++;
        const uint32_t next = read_escape(scanner, out);
        if (next >> 10 == 0xdc00 >> 10) {
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff));
        } else {
            collect_character(out, unit);
            unit = next;
        }
    }
    collect_character(out, unit);
}

static bool read_string(tr_scanner *scanner, sink *out)
{
    scanner->at++;
    while (has_more(scanner)) {
        const size_t plain = strcspn(scanner->at, "\"\\");
        for (size_t i = 0; out->whole && i < plain; i++)
            forgive(out, (unsigned char)scanner->at[i] < ' ');
        collect(out, scanner->at, plain);
        scanner->at += plain;
        if (scanner->at == scanner->end)
            continue;
        if (!*scanner->at)
            return fail(scanner, TR_SCAN_INVALID);
        if (*scanner->at++ == '"')
            return true;
        read_escapes(scanner, out);
    }
    return fail(scanner, TR_SCAN_ENDED);
}

bool tr_scan_whole_string(tr_scanner *scanner, tr_scan_string *string)
{
    *string = (tr_scan_string){.text = string->text};
    string->text.count = 0;
    const bool ended = read_string(scanner, &(sink){.whole = string});
    append(string, "", 1);
    return ended;
}

static bool is_in_word(char c)
{
    return (c >= '0' && c <= '9') || c == '.' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') ||
           c == '-' || c == '+';
}

static bool read_word(tr_scanner *scanner, sink *out)
{
    if (!is_in_word(*scanner->at))
        return fail(scanner, TR_SCAN_INVALID);
    while (has_more(scanner)) {
        const char *at = scanner->at;
        while (is_in_word(*at))
            at++;
        collect(out, scanner->at, (size_t)(at - scanner->at));
        scanner->at = at;
        if (at != scanner->end)
            return true;
    }
    return fail(scanner, TR_SCAN_ENDED);
}

/* Counts brackets instead of recursing, so that deep nesting cannot overflow the stack. */
void tr_scan_skip(tr_scanner *scanner)
{
    char nothing;
    sink nowhere = {.text = &nothing};
    size_t depth = 0;
    do {
        const char next = tr_scan_peek(scanner);
        if (!next)
            return;
        const bool opens = next == '{' || next == '[', closes = next == '}' || next == ']';
        if (next == '"') {
            read_string(scanner, &nowhere);
        } else if (opens || (depth > 0 && (closes || next == ',' || next == ':'))) {
            depth = depth + opens - closes;
            scanner->at++;
        } else {
            read_word(scanner, &nowhere);
        }
    } while (depth > 0);
}

bool tr_scan_enter(tr_scanner *scanner, char bracket)
{
    if (tr_scan_peek(scanner) != bracket) {
        tr_scan_skip(scanner);
        return false;
    }
    scanner->at++;
    return true;
}

/* Commas are not checked: tracers that append to a file leave stray ones at either end. */
static bool goes_on(tr_scanner *scanner, char closing)
{
    char next = tr_scan_peek(scanner);
    if (next == ',') {
        scanner->at++;
        next = tr_scan_peek(scanner);
    }
    if (next == closing)
        scanner->at++;
    return next && next != closing;
}

bool tr_scan_element(tr_scanner *scanner)
{
    return goes_on(scanner, ']');
}

/* Half of a trace's values are keys, and all but a few of them are short and plain. */
static bool read_key(tr_scanner *scanner, char key[TR_SCAN_MAX_KEY])
{
    const char *at = scanner->at + 1;
    for (size_t i = 0; i < TR_SCAN_MAX_KEY && at[i] && at[i] != '\\'; i++) {
        if (at[i] == '"') {
            key[i] = '\0';
            scanner->at = at + i + 1;
            return true;
        }
        key[i] = at[i];
    }
    return tr_scan_text(scanner, key, TR_SCAN_MAX_KEY);
}

bool tr_scan_member(tr_scanner *scanner, char key[TR_SCAN_MAX_KEY])
{
    if (!goes_on(scanner, '}'))
        return false;
    if (*scanner->at != '"' || !read_key(scanner, key) || tr_scan_peek(scanner) != ':')
        return fail(scanner, TR_SCAN_INVALID);
    scanner->at++;
    return true;
}

bool tr_scan_text(tr_scanner *scanner, char *text, size_t capacity)
{
    sink out = {.text = text, .room = capacity - 1};
    const char next = tr_scan_peek(scanner);
    bool is_text = false;
    if (next == '{' || next == '[')
        tr_scan_skip(scanner);
    else if (next)
        is_text = next == '"' ? read_string(scanner, &out) : read_word(scanner, &out);
    text[out.length] = '\0';
    return is_text;
}

static long count_digits(const char *text)
{
    long count = 0;
    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

/* Exact, where a double would round a timestamp since 1970 to a quarter of a microsecond. */
static bool parse_decimal(const char *text, unsigned decimals, int64_t *value)
{
    const char *digits = text + (*text == '-' || *text == '+');
    const long whole = count_digits(digits);
    const char *fraction = digits + whole + (digits[whole] == '.');
    const long all = whole + count_digits(fraction);
    const char *rest = fraction + (all - whole);
    long exponent = 0;
    if ((*rest == 'e' || *rest == 'E') && rest[1]) {
        char *end;
        exponent = strtol(rest + 1, &end, 10);
        rest = end;
    }
    if (all == 0 || *rest || exponent < -MAX_EXPONENT || exponent > MAX_EXPONENT)
        return false;

    int64_t number = 0;
    for (long i = 0; i < whole + exponent + (long)decimals; i++) {
        if (number >= MAX_MAGNITUDE / 10)
            return false;
        number *= 10;
        if (i < all)
            number += (i < whole ? digits[i] : fraction[i - whole]) - '0';
    }
    *value = *text == '-' ? -number : number;
    return true;
}

bool tr_scan_number(tr_scanner *scanner, unsigned decimals, int64_t *value)
{
    char text[MAX_NUMBER + 2];
    text[MAX_NUMBER] = '\0';
    /* A number that was cut to fit may have lost its exponent. */
    return tr_scan_text(scanner, text, sizeof text) && !text[MAX_NUMBER] &&
           parse_decimal(text, decimals, value);
}
