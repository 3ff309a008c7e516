/* A thread moves a unit: the most bytes, up to 16, that every address is aligned to. Neighbouring
 * threads write neighbouring units. That is no tuned transpose, but many times faster than a link.
 */
#include "copy/nd_loops.h"

#include <stdatomic.h>
#include <string.h>

#include <tailrace/kernel.h>

#include "base/error.h"

#define MAX_UNIT 16
#define BLOCK_THREADS 256
#define MAX_BLOCKS (1 << 20)

extern const void *const tr_nd_image;

typedef struct argument {
    char *dst;
    const char *src;
    size_t units;
    size_t unit_bytes;
    size_t rank; /* at least 1 */
    tr_axis axes[TAILRACE_MAX_DIMENSIONS];
} argument;

_Static_assert(sizeof(argument) == 1576 && offsetof(argument, axes) == 40 && sizeof(tr_axis) == 24,
               "nd_on_device.ptx has these offsets");

static void move_unit(const argument *a, size_t unit)
{
    char *dst = a->dst;
    const char *src = a->src;
    for (size_t i = 0; i < a->rank; unit /= a->axes[i++].count) {
        const ptrdiff_t index = (ptrdiff_t)(unit % a->axes[i].count);
        dst += index * a->axes[i].stride[TR_DST];
        src += index * a->axes[i].stride[TR_SRC];
    }
    memcpy(dst, src, a->unit_bytes);
}

static void twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const argument *a = launch->argument;
    const size_t all_threads = (size_t)launch->grid.x * BLOCK_THREADS;
    for (size_t first = (size_t)block.x * BLOCK_THREADS; first < a->units; first += all_threads) {
        for (size_t unit = first; unit < tr_min(first + BLOCK_THREADS, a->units); unit++)
            move_unit(a, unit);
    }
}

/* It lasts as long as the process: unloading a module may wait for the device. */
static tailrace_status find_kernel(tailrace_kernel **kernel)
{
    static _Atomic(tailrace_kernel *) shared;
    *kernel = atomic_load(&shared);
    if (*kernel)
        return TAILRACE_OK;
    const tailrace_kernel_options options = {sizeof options, twin, tr_nd_image, "tr_nd_move", NULL};
    tailrace_kernel *made;
    TR_TRY(tailrace_kernel_create(&options, &made));
    if (atomic_compare_exchange_strong(&shared, kernel, made))
        *kernel = made;
    else
        tailrace_kernel_destroy(made);
    return TAILRACE_OK;
}

static size_t widest_unit(const tr_nd *nd)
{
    size_t bits =
        MAX_UNIT | nd->width | (uintptr_t)nd->start[TR_DST] | (uintptr_t)nd->start[TR_SRC];
    for (size_t i = 0; i < nd->rank; i++)
        bits |= (size_t)nd->axes[i].stride[TR_DST] | (size_t)nd->axes[i].stride[TR_SRC];
    return bits & -bits;
}

tailrace_status tr_nd_move_on_device(const tr_nd *nd, void *stream)
{
    tr_nd sorted = *nd;
    tr_nd_sort(&sorted, TR_DST);
    const size_t unit = widest_unit(&sorted);
    argument a = {sorted.start[TR_DST], sorted.start[TR_SRC], tr_nd_bytes(&sorted) / unit,
                  .unit_bytes = unit};
    if (sorted.width > unit || sorted.rank == 0)
        a.axes[a.rank++] = (tr_axis){sorted.width / unit, {(ptrdiff_t)unit, (ptrdiff_t)unit}};
    /* They fit: each has two runs or more, so 63 of them would have overflowed the size. */
    for (size_t i = 0; i < sorted.rank; i++)
        a.axes[a.rank++] = sorted.axes[i];

    tailrace_kernel *kernel;
    TR_TRY(find_kernel(&kernel));
    const tailrace_launch launch = {
        .struct_size = sizeof launch,
        .grid = {.x = (uint32_t)tr_min(tr_divide_up(a.units, BLOCK_THREADS), MAX_BLOCKS)},
        .block = {.x = BLOCK_THREADS},
        .argument = &a,
        .argument_bytes = sizeof a,
    };
    return tailrace_kernel_launch(kernel, &launch, stream);
}
