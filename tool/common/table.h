/* Aligned columns for people.
 *
 *     tr_table table = {.align = "lr"};
 *     tr_table_row(&table, "way\tGB/s");
 *     tr_table_row(&table, "%s\t%.1f", name, rate);
 *     tr_table_print(&table, stdout);
 */
#ifndef TR_TOOL_COMMON_TABLE_H
#define TR_TOOL_COMMON_TABLE_H

#include <stdio.h>

#include "base/util.h"

#define TR_TABLE_MAX_COLUMNS 16

typedef struct tr_table {
    const char *align; /* 'l' or 'r' for each column; left where it is NULL or ends */
    int indent;

    /* The rest starts as zero. */
    struct tr_cell *cells;
    size_t count;
    size_t widths[TR_TABLE_MAX_COLUMNS];
} tr_table;

/* Adds a row whose cells are parted by tabs. Other control characters are escaped. */
void tr_table_row(tr_table *table, const char *format, ...) TR_PRINTF(2);

/* Adds cells to the last row in the same way. Those past the last column start a new row. */
void tr_table_cell(tr_table *table, const char *format, ...) TR_PRINTF(2);

/* Prints the rows and frees them. The table can then take new ones. */
void tr_table_print(tr_table *table, FILE *stream);

#endif
