#include "formats/literal.h"

#include <string.h>

#include "base/error.h"

static bool is_one_of(int c, const char *set)
{
    return c > 0 && strchr(set, c);
}

static bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static bool is_quote(int c)
{
    return c == '\'' || c == '"';
}

/* Part of a number or of a name. */
static bool is_bare(int c)
{
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_one_of(c, "+-.");
}

static int look(const tr_literal *in, size_t ahead)
{
    return ahead < (size_t)(in->end - in->next) ? (unsigned char)in->next[ahead] : -1;
}

bool tr_substring_equals(tr_substring piece, const char *text)
{
    return piece.length == strlen(text) && memcmp(piece.start, text, piece.length) == 0;
}

int tr_literal_peek(tr_literal *in)
{
    while (is_one_of(look(in, 0), " \t\r\n"))
        in->next++;
    return look(in, 0);
}

bool tr_literal_accept(tr_literal *in, const char *token)
{
    tr_literal_peek(in);
    size_t length = strlen(token);
    if (length > (size_t)(in->end - in->next) || memcmp(in->next, token, length) != 0)
        return false;
    in->next += length;
    return true;
}

void tr_literal_complain(tr_literal *in, const char *expected)
{
    tr_literal_peek(in);
    tr_error_set("malformed header: expected %s at byte %td", expected, in->next - in->start);
}

bool tr_literal_at_string(tr_literal *in)
{
    int first = tr_literal_peek(in);
    return is_quote(first) || (is_one_of(first, "ub") && is_quote(look(in, 1)));
}

/* From the opening quote to the closing one, with both; 0 if a line's end or a NUL is first. */
static size_t quoted_length(const tr_literal *in)
{
    for (size_t i = 1; look(in, i) > 0 && look(in, i) != '\n'; i++) {
        if (look(in, i) == look(in, 0))
            return i + 1;
        i += look(in, i) == '\\' && look(in, i + 1) > 0;
    }
    return 0;
}

tailrace_status tr_literal_string(tr_literal *in, tr_substring *text)
{
    if (!tr_literal_at_string(in))
        return TR_LITERAL_FAIL(in, "a string");
    in->next += !is_quote(look(in, 0));
    size_t length = quoted_length(in);
    if (length == 0)
        return TR_LITERAL_FAIL(in, "an end to the string");
    *text = (tr_substring){in->next + 1, length - 2};
    in->next += length;
    return TAILRACE_OK;
}

tailrace_status tr_literal_count(tr_literal *in, size_t *count)
{
    if (!is_digit(tr_literal_peek(in)))
        return TR_LITERAL_FAIL(in, "a whole number that is not negative");
    ptrdiff_t value = 0;
    for (; is_digit(look(in, 0)); in->next++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, look(in, 0) - '0', &value))
            return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                           "the shape overflows: an extent is 2^63 or more");
    }
    in->next += look(in, 0) == 'L';
    *count = (size_t)value;
    return TAILRACE_OK;
}

tailrace_status tr_literal_items(tr_literal *in, const char *brackets, tr_item_reader *read_item,
                                 void *context)
{
    const char open[] = {brackets[0], '\0'};
    const char *close = brackets + 1;
    if (!tr_literal_accept(in, open))
        return TR_LITERAL_FAIL(in, open);
    if (++in->depth > TR_LITERAL_MAX_DEPTH)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the header nests past the limit of %d brackets",
                       TR_LITERAL_MAX_DEPTH);
    for (size_t index = 0; !tr_literal_accept(in, close); index++) {
        TR_TRY(read_item(in, index, context));
        if (!tr_literal_accept(in, ",") && tr_literal_peek(in) != *close)
            return TR_LITERAL_FAIL(in, "a comma or a closing bracket");
    }
    in->depth--;
    return TAILRACE_OK;
}

static tailrace_status skip_item(tr_literal *in, size_t index, void *context)
{
    (void)index;
    (void)context;
    return tr_literal_skip(in);
}

tailrace_status tr_literal_skip(tr_literal *in)
{
    tr_substring text;
    if (tr_literal_at_string(in))
        return tr_literal_string(in, &text);
    if (look(in, 0) == '(')
        return tr_literal_items(in, "()", skip_item, NULL);
    if (tr_literal_accept(in, "True") || tr_literal_accept(in, "False") ||
        tr_literal_accept(in, "None"))
        return TAILRACE_OK;
    if (!is_digit(look(in, look(in, 0) == '-')))
        return TR_LITERAL_FAIL(in, "a value");
    while (is_bare(look(in, 0)))
        in->next++;
    return TAILRACE_OK;
}

size_t tr_literal_modernize(tr_substring literal, char *copy)
{
    size_t length = 0;
    tr_literal in = {.next = literal.start, .end = literal.start + literal.length};
    while (in.next < in.end) {
        int c = look(&in, 0);
        size_t token = is_quote(c) ? tr_max(quoted_length(&in), 1) : 1;
        bool is_mark = (c == 'u' && is_quote(look(&in, 1))) ||
                       (c == 'L' && length > 0 && is_digit(copy[length - 1]));
        if (!is_mark) {
            memcpy(copy + length, in.next, token);
            length += token;
        }
        in.next += token;
    }
    return length;
}
