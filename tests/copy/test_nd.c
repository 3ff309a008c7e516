/* Copies between strided arrays against a plain loop, with every other byte checked too. */
#include <stdlib.h>

#include "backend/cuda/abi.h"
#include "sim/sim.h"
#include "support/support.h"

#define MAX_RANK 5
#define ARENA (4 * TR_MIB)

static const tailrace_memory_kind kinds[] = {TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_PINNED,
                                             TAILRACE_MEMORY_DEVICE};

typedef struct geometry {
    size_t element_bytes;
    size_t rank;
    size_t shape[MAX_RANK];
} geometry;

typedef struct layout {
    size_t offset; /* of the first element */
    size_t bytes;  /* that hold all of them */
    ptrdiff_t strides[MAX_RANK];
} layout;

static size_t below(uint64_t *seed, size_t limit)
{
    return random_next(seed) % limit;
}

static geometry random_geometry(uint64_t *seed)
{
    static const size_t elements[] = {1, 2, 3, 4, 8, 12, 16, 40};
    geometry g = {elements[below(seed, TR_COUNT_OF(elements))], below(seed, MAX_RANK + 1), {0}};
    size_t room = 20 * TR_KIB / g.element_bytes;
    for (size_t i = 0; i < g.rank; room /= g.shape[i++])
        g.shape[i] = 1 + below(seed, tr_min(room, below(seed, 2) ? 5 : 700));
    return g;
}

/* The axes lie in any order, and each may have gaps, run backwards or, in a source, repeat. */
static layout random_layout(const geometry *g, bool may_repeat, uint64_t *seed)
{
    size_t order[MAX_RANK] = {0};
    const bool shuffled = below(seed, 2);
    for (size_t i = 0; i < g->rank; i++) {
        const size_t place = shuffled ? below(seed, i + 1) : i;
        order[i] = order[place];
        order[place] = g->rank - 1 - i;
    }
    layout made = {.offset = below(seed, 2) * below(seed, 17), .bytes = g->element_bytes};
    const size_t lead = made.offset;
    for (size_t i = 0; i < g->rank; i++) {
        const size_t axis = order[i];
        if (may_repeat && below(seed, 8) == 0)
            continue;
        const size_t stride = made.bytes + (below(seed, 3) == 0) * below(seed, made.bytes + 1);
        const bool backwards = below(seed, 4) == 0;
        made.strides[axis] = backwards ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
        made.offset += backwards ? (g->shape[axis] - 1) * stride : 0;
        made.bytes = g->shape[axis] * stride;
    }
    made.bytes += lead + 64;
    return made;
}

static void copy_by_loop(const geometry *g, char *dst, const layout *to, const char *src,
                         const layout *from)
{
    size_t count = 1;
    for (size_t i = 0; i < g->rank; i++)
        count *= g->shape[i];
    for (size_t element = 0; element < count; element++) {
        ptrdiff_t dst_at = (ptrdiff_t)to->offset;
        ptrdiff_t src_at = (ptrdiff_t)from->offset;
        for (size_t i = 0, rest = element; i < g->rank; rest /= g->shape[i++]) {
            dst_at += (ptrdiff_t)(rest % g->shape[i]) * to->strides[i];
            src_at += (ptrdiff_t)(rest % g->shape[i]) * from->strides[i];
        }
        memcpy(dst + dst_at, src + src_at, g->element_bytes);
    }
}

static tailrace_nd_range range_of(const geometry *g, char *dst, const layout *to, const char *src,
                                  const layout *from)
{
    return (tailrace_nd_range){dst + to->offset, src + from->offset, g->element_bytes, g->rank,
                               g->shape,         to->strides,        from->strides};
}

/* `dst` may be `src`. The stream runs late, so a step that does not follow it gives wrong bytes. */
static void check_copy(const geometry *g, char *dst, const layout *to, char *src,
                       const layout *from, uint64_t *seed)
{
    const size_t bytes = tr_max(to->bytes, from->bytes);
    char *wanted = random_bytes(bytes, random_next(seed));
    char *source = dst == src ? memcpy(malloc(bytes), wanted, bytes) : random_bytes(bytes, *seed);
    tailrace_stream *stream = new_stream(true);
    assert_ok(tailrace_memcpy_async(dst, wanted, bytes, stream));
    assert_ok(tailrace_memcpy_async(src, source, bytes, stream));

    const tailrace_nd_range range = range_of(g, dst, to, src, from);
    const tailrace_batch_options options = {sizeof options, .stream = stream};
    assert_ok(tailrace_memcpy_nd(&range, 1, &options));
    copy_by_loop(g, wanted, to, source, from);
    assert_ok(tailrace_memcpy_async(source, dst, bytes, stream));
    assert_same(source, wanted, bytes);
    tailrace_stream_destroy(stream);
    free(source);
    free(wanted);
}

static void check_random_copies(tailrace_buffer *to, tailrace_buffer *from, int count,
                                uint64_t *seed)
{
    for (int i = 0; i < count; i++) {
        const geometry g = random_geometry(seed);
        const layout dst = random_layout(&g, false, seed);
        const layout src = random_layout(&g, true, seed);
        check_copy(&g, address_in(to), &dst, address_in(from), &src, seed);
    }
}

TEST(any_two_kinds_with_any_strides)
{
    uint64_t seed = 1;
    for (size_t pair = 0; pair < TR_COUNT_OF(kinds) * TR_COUNT_OF(kinds); pair++) {
        tailrace_buffer *to = new_buffer(kinds[pair / TR_COUNT_OF(kinds)], ARENA);
        tailrace_buffer *from = new_buffer(kinds[pair % TR_COUNT_OF(kinds)], ARENA);
        check_random_copies(to, from, 40, &seed);
        tailrace_buffer_destroy(from);
        tailrace_buffer_destroy(to);
    }
}

/* This runs first, as the kernel stays loaded once it has been. */
TEST(the_driver_copies_where_the_kernel_cannot_load)
{
    const sim_control *sim = current_device().backend == TAILRACE_BACKEND_CUDA ? sim_find() : NULL;
    if (!sim) {
        skip();
        return;
    }
    const int refusals[] = {TR_CU_JIT_COMPILER_NOT_FOUND, TR_CU_JIT_COMPILATION_DISABLED,
                            TR_CU_UNSUPPORTED_PTX_VERSION, TR_CU_NO_BINARY_FOR_GPU};
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, ARENA);
    tailrace_buffer *other = new_buffer(TAILRACE_MEMORY_DEVICE, ARENA);
    tailrace_buffer *host = new_buffer(TAILRACE_MEMORY_PAGEABLE, ARENA);
    uint64_t seed = 5;
    for (size_t i = 0; i < TR_COUNT_OF(refusals); i++) {
        sim->reset_counters();
        sim->fail_always("cuModuleLoadData", 1, refusals[i]);
        check_random_copies(device, other, 8, &seed);
        check_random_copies(device, host, 4, &seed);
        check_random_copies(host, device, 4, &seed);
        sim->clear_failures();
        assert_true(sim->counters().injected_failures > 0);
        assert_int_equal(sim->counters().twins_launched, 0);
    }
    tailrace_buffer_destroy(host);
    tailrace_buffer_destroy(other);
    tailrace_buffer_destroy(device);
}

TEST(an_array_may_overlap_its_source)
{
    uint64_t seed = 2;
    for (size_t kind = 0; kind < TR_COUNT_OF(kinds); kind++) {
        tailrace_buffer *both = new_buffer(kinds[kind], ARENA);
        check_random_copies(both, both, 30, &seed);
        tailrace_buffer_destroy(both);
    }
}

TEST(an_end_may_be_on_another_gpu)
{
    int count;
    assert_ok(tailrace_device_count(&count));
    if (count < 2)
        skip();
    assert_ok(tailrace_device_select(1));
    tailrace_buffer *far = new_buffer(TAILRACE_MEMORY_DEVICE, ARENA);
    assert_ok(tailrace_device_select(0));
    uint64_t seed = 3;
    for (size_t kind = 0; kind < TR_COUNT_OF(kinds); kind++) {
        tailrace_buffer *near = new_buffer(kinds[kind], ARENA);
        check_random_copies(far, near, 15, &seed);
        check_random_copies(near, far, 15, &seed);
        tailrace_buffer_destroy(near);
    }
    check_random_copies(far, far, 15, &seed);
    tailrace_buffer_destroy(far);
}

/* Every second element of a transposed matrix: many blocks, tiles and, in a small budget, slabs. */
TEST(a_large_array_goes_in_pieces)
{
    const geometry g = {12, 2, {601, 499}};
    const layout dense = {0, 12 * 601 * 499, {12 * 499, 12}};
    const layout sparse = {0, 24 * 601 * 499, {24, 24 * 601}};
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, sparse.bytes);
    char *host = malloc(sparse.bytes);
    char *other = malloc(sparse.bytes);
    assert_ok(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
    const tailrace_pool_stats pool = pool_stats(TAILRACE_POOL_DEVICE);
    tailrace_buffer *filler =
        new_buffer(TAILRACE_MEMORY_DEVICE, pool.budget_bytes - pool.charged_bytes - 3 * TR_MIB);

    uint64_t seed = 4;
    check_copy(&g, address_in(device), &dense, host, &sparse, &seed);
    check_copy(&g, host, &sparse, address_in(device), &dense, &seed);
    check_copy(&g, other, &dense, host, &sparse, &seed);
    tailrace_buffer_destroy(filler);
    assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).used_bytes, pool.used_bytes);
    free(other);
    free(host);
    tailrace_buffer_destroy(device);
}

static bool note_progress(size_t done, size_t count, void *user)
{
    size_t *seen = user;
    assert_true(done > seen[0]);
    seen[0] = done;
    seen[1] = count;
    return seen[2];
}

TEST(progress_counts_flat_and_strided_ranges_together_and_can_cancel)
{
    const uint8_t src[6] = {1, 2, 3, 4, 5, 6};
    uint8_t dst[12] = {0};
    const tailrace_nd_range ranges[] = {
        {dst, src + 5, 1, 1, (size_t[]){6}, NULL, (ptrdiff_t[]){-1}},
        {NULL, NULL, 4, 2, (size_t[]){3, 0}, NULL, NULL},
        {dst + 6, src, 1, 2, (size_t[]){2, 3}, NULL, NULL},
    };
    size_t seen[3] = {0, 0, false};
    const tailrace_batch_options options = {sizeof options, .progress = note_progress,
                                            .user = seen};
    assert_fails(tailrace_memcpy_nd(ranges, 3, &options), TAILRACE_ERROR_CANCELLED, "cancelled");
    assert_int_equal(dst[0], 0);

    seen[0] = 0;
    seen[2] = true;
    assert_ok(tailrace_memcpy_nd(ranges, 3, &options));
    assert_same(dst, ((uint8_t[]){6, 5, 4, 3, 2, 1, 1, 2, 3, 4, 5, 6}), sizeof dst);
    assert_int_equal(seen[0], 12);
    assert_int_equal(seen[1], 12);
}

static void assert_refused(tailrace_nd_range bad, const char *words)
{
    char first = 0;
    const tailrace_nd_range ranges[] = {{&first, "x", .element_bytes = 1}, bad};
    assert_fails(tailrace_memcpy_nd(ranges, 2, NULL), TAILRACE_ERROR_INVALID_ARGUMENT, words);
    assert_int_equal(first, 0);
}

TEST(a_bad_range_is_refused_before_any_byte_moves)
{
    char a[16];
    char b[16] = {0};
    const size_t three[] = {3};
    assert_refused((tailrace_nd_range){a, b, 1, 1, three, (ptrdiff_t[]){0}, NULL}, "repeats");
    assert_refused((tailrace_nd_range){a, b, 1, 65, three, NULL, NULL}, "limit of 64");
    assert_refused((tailrace_nd_range){a, b, 1, 1, NULL, NULL, NULL}, "shape is NULL");
    assert_refused((tailrace_nd_range){a, NULL, 1, 1, three, NULL, NULL}, "range 1: the source");
    assert_refused((tailrace_nd_range){a, b, 8, 2, (size_t[]){SIZE_MAX / 4, 2}, NULL, NULL},
                   "overflows");
    assert_refused((tailrace_nd_range){a, b, 1, 1, three, NULL, (ptrdiff_t[]){PTRDIFF_MIN}},
                   "address space");
    assert_refused((tailrace_nd_range){a, b, 1, 1, three, (ptrdiff_t[]){-(1L << 56)}, NULL},
                   "address space");
    if (current_device().backend != TAILRACE_BACKEND_CUDA)
        return;
    tailrace_buffer *device = new_buffer(TAILRACE_MEMORY_DEVICE, 512);
    assert_refused(
        (tailrace_nd_range){address_in(device), b, 1, 1, three, (ptrdiff_t[]){1L << 30}, NULL},
        "allocation");
    tailrace_buffer_destroy(device);
}

int main(void)
{
    use_a_team();
    assert_ok(tailrace_option_set("device_max", "128M"));
    warm_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_copies_where_the_kernel_cannot_load),
        cmocka_unit_test(any_two_kinds_with_any_strides),
        cmocka_unit_test(an_array_may_overlap_its_source),
        cmocka_unit_test(an_end_may_be_on_another_gpu),
        cmocka_unit_test(a_large_array_goes_in_pieces),
        cmocka_unit_test(progress_counts_flat_and_strided_ranges_together_and_can_cancel),
        cmocka_unit_test(a_bad_range_is_refused_before_any_byte_moves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
