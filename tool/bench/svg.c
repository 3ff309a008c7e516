#include "tool/bench/svg.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tool/common/cli.h"
#include "tool/common/text.h"

enum {
    WIDTH = 900,
    MARGIN = 16,
    PLOT_LEFT = 310,
    PLOT_WIDTH = 480,
    GAP = 8,
    ROW = 22,
    BAR = 16,
    BASELINE = 12, /* of a row's text, below its top */
};

#define PLAIN ""
#define BOLD " font-weight=\"bold\""
#define RIGHT " text-anchor=\"end\""

/* Told apart with any kind of colour vision. */
static const char *const colours[] = {"#0072b2", "#e69f00", "#009e73", "#cc79a7"};
static const char rival_colour[] = "#a0a0a0";

static void put_escaped(FILE *stream, const char *text)
{
    while (*text) {
        uint32_t character;
        size_t length = tr_utf8_decode(text, &character);
        if (!tr_text_is_plain(character) || character == 0xfffe || character == 0xffff)
            fputc('?', stream);
        else if (character == '<' || character == '>' || character == '&')
            fprintf(stream, "&#%u;", character);
        else
            fwrite(text, 1, length, stream);
        text += length;
    }
}

static void put_text(tr_svg *svg, double x, const char *style, const char *text)
{
    fprintf(svg->charts, "<text x=\"%.1f\" y=\"%d\"%s>", x, svg->height + BASELINE, style);
    put_escaped(svg->charts, text);
    fputs("</text>\n", svg->charts);
}

/* `left` and `width` are shares of the plot. */
static void put_bar(tr_svg *svg, double left, double width, const char *colour)
{
    fprintf(svg->charts, "<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"%s\"/>\n",
            PLOT_LEFT + left * PLOT_WIDTH, svg->height, width * PLOT_WIDTH, BAR, colour);
}

bool tr_svg_open(tr_svg *svg)
{
    *svg = (tr_svg){0};
    svg->charts = open_memstream(&svg->text, &svg->bytes);
    return svg->charts || TR_CLI_FAIL(NULL, "no memory for a picture");
}

bool tr_svg_save(tr_svg *svg, tr_output *output)
{
    char header[256];
    snprintf(header, sizeof header,
             "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
             "font-family=\"sans-serif\" font-size=\"13\">\n"
             "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
             WIDTH, svg->height + MARGIN);
    fputs("</svg>\n", svg->charts);
    if (fflush(svg->charts) != 0 || ferror(svg->charts))
        return TR_CLI_FAIL(output->name, "no memory for the picture");
    return tr_output_write(output, header, strlen(header)) &&
           tr_output_write(output, svg->text, svg->bytes) && tr_output_commit(output);
}

void tr_svg_close(tr_svg *svg)
{
    fclose(svg->charts);
    free(svg->text);
}

void tr_svg_heading(tr_svg *svg, const char *text)
{
    svg->height += MARGIN;
    put_text(svg, MARGIN, BOLD, text);
    svg->height += ROW;
}

static bool is_drawn(const tr_svg_bar *bar)
{
    return isfinite(bar->value) && bar->value > 0;
}

void tr_svg_bars(tr_svg *svg, const char *title, const char *unit, const tr_svg_bar *bars,
                 size_t count)
{
    double longest = 0;
    for (const tr_svg_bar *bar = bars; bar < bars + count; bar++) {
        if (is_drawn(bar) && bar->value > longest)
            longest = bar->value;
    }
    tr_svg_heading(svg, title);
    for (const tr_svg_bar *bar = bars; bar < bars + count; bar++) {
        if (!is_drawn(bar))
            continue;
        char figure[64];
        snprintf(figure, sizeof figure, "%.1f %s", bar->value, unit);
        put_text(svg, PLOT_LEFT - GAP, RIGHT, bar->label);
        put_bar(svg, 0, bar->value / longest, bar->ours ? colours[0] : rival_colour);
        put_text(svg, PLOT_LEFT + bar->value / longest * PLOT_WIDTH + GAP, PLAIN, figure);
        svg->height += ROW;
    }
}

void tr_svg_timeline(tr_svg *svg, const char *title, const char *const *rows, size_t row_count,
                     const tr_svg_span *spans, size_t count)
{
    double end = 0;
    for (const tr_svg_span *span = spans; span < spans + count; span++)
        end = span->end > end ? span->end : end;
    if (end <= 0)
        return;

    tr_svg_heading(svg, title);
    for (size_t row = 0; row < row_count; row++, svg->height += ROW) {
        put_text(svg, PLOT_LEFT - GAP, RIGHT, rows[row]);
        for (const tr_svg_span *span = spans; span < spans + count; span++) {
            if (span->row == row && span->end > span->start)
                put_bar(svg, span->start / end, (span->end - span->start) / end,
                        colours[span->chunk % TR_COUNT_OF(colours)]);
        }
    }
    char figure[64];
    snprintf(figure, sizeof figure, "%.1f ms", end * 1e3);
    put_text(svg, PLOT_LEFT, PLAIN, "0");
    put_text(svg, PLOT_LEFT + PLOT_WIDTH, RIGHT, figure);
    svg->height += ROW;
}
