#include "tool/doctor/analysis/cover.h"

#include <math.h>

bool tr_cover_add(tr_cover *cover, double start, double end)
{
    return end <= start || TR_LIST_ADD(cover->stretches, (tr_section){.start = start, .end = end});
}

static int compare_starts(const void *left, const void *right)
{
    const tr_section *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

void tr_cover_seal(tr_cover *cover)
{
    tr_section *stretches = cover->stretches.items;
    if (cover->stretches.count == 0)
        return;
    qsort(stretches, cover->stretches.count, sizeof *stretches, compare_starts);
    tr_section *last = stretches;
    for (size_t i = 1; i < cover->stretches.count; i++) {
        if (stretches[i].start <= last->end) {
            last->end = fmax(last->end, stretches[i].end);
        } else {
            stretches[i].earlier = last->earlier + (last->end - last->start);
            *++last = stretches[i];
        }
    }
    cover->stretches.count = (size_t)(last - stretches) + 1;
}

static double covered_until(const tr_cover *cover, double time)
{
    size_t low = 0, high = cover->stretches.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (cover->stretches.items[middle].start < time)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return 0;
    const tr_section *last = &cover->stretches.items[low - 1];
    return last->earlier + fmin(time, last->end) - last->start;
}

double tr_cover_within(const tr_cover *cover, double start, double end)
{
    return end > start ? covered_until(cover, end) - covered_until(cover, start) : 0;
}

void tr_cover_free(tr_cover *cover)
{
    free(cover->stretches.items);
    *cover = (tr_cover){0};
}
