/* Reads the Python literal that a .npy header is, token by token, in Python 2's spelling or 3's. */
#ifndef TR_FORMATS_LITERAL_H
#define TR_FORMATS_LITERAL_H

#include <stdbool.h>
#include <stddef.h>

#include <tailrace/status.h>

/* Brackets may nest this deep, which bounds the parsers' recursion. */
#define TR_LITERAL_MAX_DEPTH 128

/* Text that need not end with a NUL. */
typedef struct tr_substring {
    const char *start;
    size_t length;
} tr_substring;

bool tr_substring_equals(tr_substring piece, const char *text);

/* Every call skips the white space before its token. */
typedef struct tr_literal {
    const char *start; /* offsets in messages count from here */
    const char *next;
    const char *end;
    unsigned depth;
} tr_literal;

/* The next character, without taking it; -1 at the end. */
int tr_literal_peek(tr_literal *in);

/* Takes `token` if it comes next. */
bool tr_literal_accept(tr_literal *in, const char *token);

/* Sets the error for a header that holds something other than `expected` here. */
void tr_literal_complain(tr_literal *in, const char *expected);
#define TR_LITERAL_FAIL(in, expected) (tr_literal_complain(in, expected), TAILRACE_ERROR_BAD_FILE)

bool tr_literal_at_string(tr_literal *in);

/* What stands between the quotes, with its escapes left as they are. */
tailrace_status tr_literal_string(tr_literal *in, tr_substring *text);

/* An integer from 0 to PTRDIFF_MAX. */
tailrace_status tr_literal_count(tr_literal *in, size_t *count);

/* Calls `read_item` for each item between `brackets`, such as "()", with the item's index. */
typedef tailrace_status tr_item_reader(tr_literal *in, size_t index, void *context);
tailrace_status tr_literal_items(tr_literal *in, const char *brackets, tr_item_reader *read_item,
                                 void *context);

/* Passes over a string, a number, a constant, or tuples of them. */
tailrace_status tr_literal_skip(tr_literal *in);

/* Copies a literal that has been read without error, less Python 2's marks, as in u'a' and 3L.
 * Returns the copy's length, which is no more than the literal's. */
size_t tr_literal_modernize(tr_substring literal, char *copy);

#endif
