/* One SVG picture of charts, stacked from the top. Any text may be passed: it stays text. */
#ifndef TR_TOOL_BENCH_SVG_H
#define TR_TOOL_BENCH_SVG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "tool/common/output.h"

typedef struct tr_svg {
    FILE *charts; /* in memory, since the header needs the height */
    char *text;
    size_t bytes;
    int height;
} tr_svg;

typedef struct tr_svg_bar {
    const char *label;
    double value; /* a bar whose value is not positive and finite is left out */
    bool ours;    /* Tailrace's, which stands out from the rivals' */
} tr_svg_bar;

typedef struct tr_svg_span {
    size_t row;
    size_t chunk; /* chooses the colour */
    double start; /* seconds */
    double end;
} tr_svg_span;

/* Both report their own failure. */
bool tr_svg_open(tr_svg *svg);
bool tr_svg_save(tr_svg *svg, tr_output *output);
void tr_svg_close(tr_svg *svg);

void tr_svg_heading(tr_svg *svg, const char *text);

void tr_svg_bars(tr_svg *svg, const char *title, const char *unit, const tr_svg_bar *bars,
                 size_t count);

void tr_svg_timeline(tr_svg *svg, const char *title, const char *const *rows, size_t row_count,
                     const tr_svg_span *spans, size_t count);

#endif
