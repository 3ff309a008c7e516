#include "formats/strict_json.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/size.h"
#include "formats/utf8.h"

#define MAX_WORD 400 /* characters; enough for any double without an exponent */
#define DIGITS "0123456789"

static tailrace_status expected_at(const tr_strict *in, const char *what, uint64_t offset)
{
    if (in->scanner->state == TR_SCAN_ENDED)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the JSON is cut off, at its byte %" PRIu64,
                       tr_scan_offset(in->scanner));
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "expected %s at byte %" PRIu64 " of the JSON", what,
                   offset);
}

/* Where the next token starts. */
static uint64_t next_offset(tr_strict *in)
{
    tr_scan_peek(in->scanner);
    return tr_scan_offset(in->scanner);
}

static tailrace_status expected(tr_strict *in, const char *what)
{
    return expected_at(in, what, next_offset(in));
}

static bool accept(tr_strict *in, char token)
{
    const bool is_next = tr_scan_peek(in->scanner) == token;
    in->scanner->at += is_next;
    return is_next;
}

static tailrace_status read_string(tr_strict *in, tr_scan_string *string)
{
    const uint64_t start = next_offset(in);
    if (tr_scan_peek(in->scanner) != '"')
        return expected(in, "a string");
    if (!tr_scan_whole_string(in->scanner, string) || string->is_malformed)
        return expected_at(in, "a string with sound escapes and no control characters", start);
    if (string->is_cut)
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "no memory for a string of the JSON");
    if (!tr_utf8_is_valid(string->text.items))
        return expected_at(in, "a string in UTF-8", start);
    if (string->had_nul)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "the string at byte %" PRIu64 " of the JSON holds U+0000, which is not read",
                       start);
    return TAILRACE_OK;
}

tailrace_status tr_strict_string(tr_strict *in, const char **text)
{
    TR_TRY(read_string(in, &in->string));
    *text = in->string.text.items;

    return TAILRACE_OK;
}

static bool read_word(tr_strict *in, char word[MAX_WORD + 2])
{
    const char next = tr_scan_peek(in->scanner);
    return next != '"' && next != '{' && next != '[' &&
           tr_scan_text(in->scanner, word, MAX_WORD + 2) && strlen(word) <= MAX_WORD;
}

/* These return the text after what they are named for, or NULL if it does not start with that. */

static const char *after_digits(const char *text)
{
    const size_t length = strspn(text, DIGITS);
    return length > 0 ? text + length : NULL;
}

static const char *after_integer(const char *text)
{
    return *text == '0' ? text + 1 : after_digits(text);
}

static const char *after_number(const char *text)
{
    text = after_integer(text + (*text == '-'));
    if (text && *text == '.')
        text = after_digits(text + 1);
    if (text && (*text == 'e' || *text == 'E'))
        text = after_digits(text + 1 + (text[1] == '+' || text[1] == '-'));
    return text;
}

static bool is_all(const char *rest)
{
    return rest && !*rest;
}

tailrace_status tr_strict_count(tr_strict *in, size_t *count)
{
    const uint64_t start = next_offset(in);
    char word[MAX_WORD + 2];
    if (!read_word(in, word) || !is_all(after_integer(word)) || !tr_parse_count(word, count))
        return expected_at(in, "a whole number from 0 to 2^64 - 1", start);
    return TAILRACE_OK;
}

/* The comma-separated items up to `closing`, once the opening bracket is taken. */
static tailrace_status read_items(tr_strict *in, char closing, tr_element_reader *read,
                                  void *context)
{
    if (++in->depth > TR_STRICT_MAX_DEPTH)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the JSON nests past the limit of %d brackets",
                       TR_STRICT_MAX_DEPTH);
    for (size_t index = 0; !accept(in, closing); index++) {
        if (index > 0 && !accept(in, ','))
            return expected(in, "a comma or a closing bracket");
        TR_TRY(read(in, index, context));
    }
    in->depth--;
    return TAILRACE_OK;
}

tailrace_status tr_strict_array(tr_strict *in, tr_element_reader *read, void *context)
{
    return accept(in, '[') ? read_items(in, ']', read, context) : expected(in, "an array");
}

typedef struct members {
    tr_member_reader *read;
    void *context;
    tr_scan_string key; /* kept apart, as reading the value overwrites `in->string` */
} members;

static tailrace_status read_member(tr_strict *in, size_t index, void *context)
{
    (void)index;
    members *of = context;
    TR_TRY(read_string(in, &of->key));
    return accept(in, ':') ? of->read(in, of->key.text.items, of->context)
                           : expected(in, "a colon");
}

tailrace_status tr_strict_object(tr_strict *in, tr_member_reader *read, void *context)
{
    if (!accept(in, '{'))
        return expected(in, "an object");
    members of = {.read = read, .context = context};
    const tailrace_status status = read_items(in, '}', read_member, &of);
    free(of.key.text.items);
    return status;
}

static tailrace_status skip_member(tr_strict *in, const char *key, void *context)
{
    (void)key;
    (void)context;
    return tr_strict_skip(in);
}

static tailrace_status skip_element(tr_strict *in, size_t index, void *context)
{
    (void)index;
    (void)context;
    return tr_strict_skip(in);
}

tailrace_status tr_strict_skip(tr_strict *in)
{
    const uint64_t start = next_offset(in);
    const char next = tr_scan_peek(in->scanner);
    const char *text;
    if (next == '"')
        return tr_strict_string(in, &text);
    if (next == '{')
        return tr_strict_object(in, skip_member, NULL);
    if (next == '[')
        return tr_strict_array(in, skip_element, NULL);
    char word[MAX_WORD + 2];
    const bool is_value =
        read_word(in, word) && (is_all(after_number(word)) || strcmp(word, "null") == 0 ||
                                strcmp(word, "true") == 0 || strcmp(word, "false") == 0);
    return is_value ? TAILRACE_OK : expected_at(in, "a value", start);
}

tailrace_status tr_strict_document(tr_scanner *scanner, tr_member_reader *read, void *context)
{
    tr_strict in = {.scanner = scanner};
    tailrace_status status = tr_strict_object(&in, read, context);
    if (status == TAILRACE_OK && !tr_scan_is_at_end(scanner))
        status = expected(&in, "only white space");
    free(in.string.text.items);
    return status;
}
