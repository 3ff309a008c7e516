/* A command's man page and its words for shell completion, both made from the tables that parse its
 * arguments, so that neither can fall behind. `state` is that of its parser. */
#ifndef TR_TOOL_COMMANDS_MANUAL_H
#define TR_TOOL_COMMANDS_MANUAL_H

#include <argp.h>

#include "tool/commands/commands.h"

/* `commands` are all that there are, in both. */
typedef void tr_manual_writer(const struct argp_state *state, const tr_command *commands,
                              size_t count, FILE *stream);

/* In roff. */
tr_manual_writer tr_manual_write_page;

/* A line for each word that may follow: the word, a tab and what it does. A flag that needs a value
 * ends in "=". */
tr_manual_writer tr_manual_write_words;

#endif
