/* Text that may come from anywhere: a file's name, its contents, a driver. */
#ifndef TR_TOOL_COMMON_TEXT_H
#define TR_TOOL_COMMON_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "formats/utf8.h"

/* Whether a terminal shows the character as itself: not a control, a line break, or a mark that
 * reorders what follows. */
bool tr_text_is_plain(uint32_t character);

/* Prints the text with each byte of any other character as \xNN, and returns how many characters
 * that takes. With a NULL stream, only counts. */
size_t tr_text_print(const char *text, FILE *stream);

#endif
