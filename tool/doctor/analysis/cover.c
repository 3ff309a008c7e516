#include "tool/doctor/analysis/cover.h"

#include <math.h>

bool tr_cover_add(tr_cover *cover, double start, double end)
{
    return end <= start || TR_LIST_ADD(cover->periods, (tr_period){.start = start, .end = end});
}

static int compare_starts(const void *left, const void *right)
{
    const tr_period *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void tr_cover_seal(tr_cover *cover)
{
    tr_period *periods = cover->periods.items;
    if (cover->periods.count == 0)
        return;
    qsort(periods, cover->periods.count, sizeof *periods, compare_starts);
    tr_period *last = periods;
    for (size_t i = 1; i < cover->periods.count; i++) {
        if (periods[i].start <= last->end) {
            last->end = fmax(last->end, periods[i].end);
        } else {
            periods[i].earlier = last->earlier + (last->end - last->start);
            *++last = periods[i];
        }
    }
    cover->periods.count = (size_t)(last - periods) + 1;
}

static double covered_until(const tr_cover *cover, double time)
{
    size_t low = 0, high = cover->periods.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (cover->periods.items[middle].start < time)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return 0;
    const tr_period *last = &cover->periods.items[low - 1];
    return last->earlier + fmin(time, last->end) - last->start;
}

double tr_cover_within(const tr_cover *cover, double start, double end)
{
    return end > start ? covered_until(cover, end) - covered_until(cover, start) : 0;
}

void tr_cover_free(tr_cover *cover)
{
    free(cover->periods.items);
    *cover = (tr_cover){0};
}
