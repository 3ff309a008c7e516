#include "tool/common/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tool/common/cli.h"
#include "tool/common/text.h"

#define GAP 2

typedef struct tr_cell {
    char *text;
    size_t column;
} tr_cell;

/* A table is small: a process that has no memory for one cannot report anything. */
static void *or_exit(void *allocated)
{
    if (!allocated) {
        tr_cli_error(NULL, "no memory for a table");
        exit(TR_EXIT_FAILED);
    }
    return allocated;
}

__attribute__((format(printf, 3, 0))) static void add_cells(tr_table *table, size_t column,
                                                            const char *format, va_list arguments)
{
    char *line;
    line = or_exit(vasprintf(&line, format, arguments) < 0 ? NULL : line);
    for (char *rest = line; rest; column++) {
        column %= TR_TABLE_MAX_COLUMNS;
        char *text = or_exit(strdup(strsep(&rest, "\t")));
        table->cells = or_exit(reallocarray(table->cells, table->count + 1, sizeof(tr_cell)));
        table->cells[table->count++] = (tr_cell){text, column};
        table->widths[column] = tr_max(table->widths[column], tr_text_print(text, NULL));
    }
    free(line);
}

void tr_table_row(tr_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_cells(table, 0, format, arguments);
    va_end(arguments);
}

void tr_table_cell(tr_table *table, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_cells(table, table->count ? table->cells[table->count - 1].column + 1 : 0, format,
              arguments);
    va_end(arguments);
}

void tr_table_print(tr_table *table, FILE *stream)
{
    const size_t aligned = table->align ? strlen(table->align) : 0;
    size_t owed = (size_t)table->indent; /* spaces, printed only if text follows them */
    for (size_t i = 0; i < table->count; i++) {
        const tr_cell cell = table->cells[i];
        const size_t slack = table->widths[cell.column] - tr_text_print(cell.text, NULL);
        const size_t before = cell.column < aligned && table->align[cell.column] == 'r' ? slack : 0;
        owed += before;
        if (*cell.text) {
            fprintf(stream, "%*s", (int)owed, "");
            tr_text_print(cell.text, stream);
            owed = 0;
        }
        owed += slack - before + GAP;
        if (i + 1 == table->count || table->cells[i + 1].column == 0) {
            fputc('\n', stream);
            owed = (size_t)table->indent;
        }
        free(cell.text);
    }
    free(table->cells);
    *table = (tr_table){.align = table->align, .indent = table->indent};
}
