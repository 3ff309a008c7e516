/* Indexed copies against a plain loop, with every other byte checked too. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "copy/rows_fault.h"
#include "support/kernels.h"
#include "support/support.h"

#define ARENA (2 * TR_MIB)
#define MAX_COUNT 3000
#define MARGIN 64

#define PAGEABLE TAILRACE_MEMORY_PAGEABLE
#define PINNED TAILRACE_MEMORY_PINNED
#define DEVICE TAILRACE_MEMORY_DEVICE

static const tailrace_memory_kind kinds[] = {PAGEABLE, PINNED, DEVICE};
#define KINDS TR_COUNT_OF(kinds)

static int rounds = 24; /* for each pair of kinds */

/* One end of a copy. */
typedef struct side {
    char *memory;
    size_t offset; /* of row 0 */
    size_t rows;
    size_t pitch;
    char *list; /* where the indices go; NULL for none */
    size_t index_bytes;
    int64_t *indices; /* from malloc; 0, 1, 2 and so on without a list */
} side;

typedef struct trial {
    side dst;
    side src;
    size_t width;
    size_t count;
    bool non_blocking;
} trial;

static size_t below(uint64_t *seed, size_t limit)
{
    return random_next(seed) % limit;
}

static bool has_gpu(void)
{
    return current_device().backend == TAILRACE_BACKEND_CUDA;
}

static size_t bytes_of(const side *s)
{
    return s->offset + s->rows * s->pitch + MARGIN;
}

static void choose_indices(side *s, size_t count, uint64_t *seed)
{
    s->indices = malloc(count * sizeof *s->indices);
    for (size_t i = 0; i < count; i++)
        s->indices[i] = s->list ? (int64_t)below(seed, 2 * s->rows) - (int64_t)s->rows : (int64_t)i;
}

/* SIZE_MAX for an index out of range. */
static size_t row_of(const side *s, size_t position)
{
    const int64_t index = s->indices[position];
    const int64_t rows = (int64_t)s->rows;
    return index < -rows || index >= rows ? SIZE_MAX : (size_t)((index + rows) % rows);
}

static void put_indices(const side *s, size_t count)
{
    if (!s->list)
        return;
    char *dense = malloc(count * s->index_bytes);
    for (size_t i = 0; i < count; i++) /* little-endian */
        memcpy(dense + i * s->index_bytes, &s->indices[i], s->index_bytes);
    assert_ok(tailrace_memcpy(s->list, dense, count * s->index_bytes));
    assert_ok(tailrace_stream_wait(NULL));
    free(dense);
}

static tailrace_rows_copy copy_of(const trial *t)
{
    return (tailrace_rows_copy){.struct_size = sizeof(tailrace_rows_copy),
                                .width = t->width,
                                .count = t->count,
                                .dst = t->dst.memory + t->dst.offset,
                                .dst_rows = t->dst.rows,
                                .dst_pitch = t->dst.pitch,
                                .dst_indices = t->dst.list,
                                .dst_index_bytes = t->dst.index_bytes,
                                .src = t->src.memory + t->src.offset,
                                .src_rows = t->src.rows,
                                .src_pitch = t->src.pitch == t->width ? 0 : t->src.pitch,
                                .src_indices = t->src.list,
                                .src_index_bytes = t->src.index_bytes,
                                .non_blocking = t->non_blocking};
}

/* The plain loop. Of the rows that go to one place, it keeps the one that arrived, if any did. */
static void copy_by_loop(const trial *t, char *wanted, const char *source, const char *got)
{
    bool *settled = calloc(t->dst.rows, sizeof *settled);
    for (size_t i = 0; i < t->count; i++) {
        const size_t to = row_of(&t->dst, i);
        const size_t from = row_of(&t->src, i);
        if (to == SIZE_MAX || from == SIZE_MAX || settled[to])
            continue;
        const size_t at = t->dst.offset + to * t->dst.pitch;
        memcpy(wanted + at, source + t->src.offset + from * t->src.pitch, t->width);
        settled[to] = memcmp(wanted + at, got + at, t->width) == 0;
    }
    free(settled);
}

/* Copies, and checks that either the rows in range have `moved`, or nothing. Returns the call's
 * status. The stream runs late, so a step that does not follow it gives wrong bytes. */
static tailrace_status run_trial(const trial *t, bool moved, uint64_t *seed)
{
    const size_t bytes = bytes_of(&t->dst);
    char *wanted = random_bytes(bytes, random_next(seed));
    char *source = random_bytes(bytes_of(&t->src), random_next(seed));
    char *got = malloc(bytes);
    put_indices(&t->dst, t->count);
    put_indices(&t->src, t->count);
    tailrace_stream *stream = new_stream(true);
    assert_ok(tailrace_memcpy_async(t->dst.memory, wanted, bytes, stream));
    assert_ok(tailrace_memcpy_async(t->src.memory, source, bytes_of(&t->src), stream));

    const tailrace_rows_copy copy = copy_of(t);
    const tailrace_batch_options options = {sizeof options, .stream = stream};
    const tailrace_status status = tailrace_memcpy_rows(&copy, &options);
    /* A blocking call is complete, so the default stream, which does not wait, can read. */
    assert_ok(tailrace_memcpy_async(got, t->dst.memory, bytes, t->non_blocking ? stream : NULL));
    if (moved)
        copy_by_loop(t, wanted, source, got);
    assert_same(got, wanted, bytes);
    assert_ok(tailrace_stream_wait(stream));
    tailrace_stream_destroy(stream);
    free(got);
    free(source);
    free(wanted);
    return status;
}

static void check_trial(trial t, uint64_t *seed)
{
    choose_indices(&t.dst, t.count, seed);
    choose_indices(&t.src, t.count, seed);
    assert_ok(run_trial(&t, true, seed));
    free(t.src.indices);
    free(t.dst.indices);
}

static side random_side(const trial *t, char *memory, char *list, size_t unit, uint64_t *seed)
{
    side s = {memory, unit * below(seed, 5), t->count + below(seed, 3),
              .pitch = t->width + unit * below(seed, 2) * below(seed, 4)};
    if (below(seed, 4) > 0) {
        s.rows = 1 + below(seed, below(seed, 4) ? 2 * t->count : 3);
        s.list = list;
        s.index_bytes = below(seed, 2) ? 4 : 8;
    }
    return s;
}

/* Each of `lists` has room for the indices of both ends. */
static void check_random_copies(const tailrace_buffer *to, const tailrace_buffer *from,
                                tailrace_buffer *const lists[KINDS], uint64_t *seed)
{
    for (int round = 0; round < rounds; round++) {
        const size_t unit = (size_t)1 << below(seed, 7);
        trial t = {.width = unit * (1 + below(seed, below(seed, 2) ? 6 : 600)),
                   .non_blocking = below(seed, 2)};
        const size_t most = tr_min(MAX_COUNT, ARENA / 3 / (t.width + 3 * unit));
        t.count = 1 + below(seed, below(seed, 2) ? most : 4);
        char *dst_list = address_in(lists[below(seed, KINDS)]);
        char *src_list = address_in(lists[below(seed, KINDS)]) + MAX_COUNT * sizeof(int64_t);
        t.dst = random_side(&t, address_in(to), dst_list, unit, seed);
        t.src = random_side(&t, address_in(from), src_list, unit, seed);
        check_trial(t, seed);
    }
}

static void new_lists(tailrace_buffer *lists[KINDS])
{
    for (size_t i = 0; i < KINDS; i++)
        lists[i] = new_buffer(kinds[i], 2 * MAX_COUNT * sizeof(int64_t));
}

static void destroy_all(tailrace_buffer *const *buffers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tailrace_buffer_destroy(buffers[i]);
}

static void check_kinds(tailrace_memory_kind dst, tailrace_memory_kind src, uint64_t *seed)
{
    tailrace_buffer *lists[KINDS];
    new_lists(lists);
    tailrace_buffer *ends[] = {new_buffer(dst, ARENA), new_buffer(src, ARENA)};
    check_random_copies(ends[0], ends[1], lists, seed);
    destroy_all(ends, 2);
    destroy_all(lists, KINDS);
}

TEST(any_two_kinds_with_indices_anywhere)
{
    uint64_t seed = 1;
    for (size_t pair = 0; pair < KINDS * KINDS; pair++)
        check_kinds(kinds[pair / KINDS], kinds[pair % KINDS], &seed);
    check_kinds(DEVICE, TAILRACE_MEMORY_WRITE_COMBINED, &seed);
    for (size_t i = 0; i < KINDS && may_use_managed(); i++) {
        check_kinds(TAILRACE_MEMORY_MANAGED, kinds[i], &seed);
        check_kinds(kinds[i], TAILRACE_MEMORY_MANAGED, &seed);
    }
}

TEST(arrays_and_indices_may_be_on_another_gpu)
{
    int count;
    assert_ok(tailrace_device_count(&count));
    if (count < 2)
        skip();
    tailrace_buffer *lists[KINDS];
    new_lists(lists);
    assert_ok(tailrace_device_select(1));
    tailrace_buffer *far[] = {new_buffer(DEVICE, ARENA), new_buffer(DEVICE, ARENA)};
    tailrace_buffer_destroy(lists[0]);
    lists[0] = new_buffer(DEVICE, 2 * MAX_COUNT * sizeof(int64_t));
    assert_ok(tailrace_device_select(0));

    uint64_t seed = 2;
    tailrace_buffer *device = new_buffer(DEVICE, ARENA);
    for (size_t i = 0; i < KINDS; i++) {
        tailrace_buffer *near = new_buffer(kinds[i], ARENA);
        check_random_copies(far[0], near, lists, &seed);
        check_random_copies(near, far[0], lists, &seed);
        check_random_copies(device, near, lists, &seed);
        tailrace_buffer_destroy(near);
    }
    check_random_copies(far[0], far[1], lists, &seed);
    tailrace_buffer_destroy(device);
    destroy_all(far, 2);
    destroy_all(lists, KINDS);
}

/* Dense arrays of `rows` rows each, and 64-bit indices for both. */
typedef struct rig {
    trial trial;
    tailrace_buffer *buffers[3];
} rig;

static rig new_rig(tailrace_memory_kind dst, tailrace_memory_kind src, tailrace_memory_kind lists,
                   size_t width, size_t rows, size_t count)
{
    const size_t bytes = rows * width + 2 * MARGIN;
    rig r = {.buffers = {new_buffer(dst, bytes), new_buffer(src, bytes),
                         new_buffer(lists, 2 * count * sizeof(int64_t))}};
    char *list = address_in(r.buffers[2]);
    r.trial = (trial){{address_in(r.buffers[0]), MARGIN, rows, width, list, 8, NULL},
                      {address_in(r.buffers[1]), MARGIN, rows, width, list + 8 * count, 8, NULL},
                      width,
                      .count = count};
    uint64_t seed = count;
    choose_indices(&r.trial.dst, count, &seed);
    choose_indices(&r.trial.src, count, &seed);
    return r;
}

static void destroy_rig(const rig *r)
{
    free(r->trial.src.indices);
    free(r->trial.dst.indices);
    destroy_all(r->buffers, 3);
}

static void check_shape(size_t width, size_t rows, size_t count, bool short_of_memory)
{
    const tailrace_memory_kind pairs[][2] = {
        {DEVICE, PAGEABLE}, {PAGEABLE, DEVICE}, {PINNED, DEVICE}, {PAGEABLE, PAGEABLE}};
    uint64_t seed = 3;
    for (size_t i = 0; i < TR_COUNT_OF(pairs); i++) {
        const rig r = new_rig(pairs[i][0], pairs[i][1], PAGEABLE, width, rows, count);
        assert_ok(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
        const tailrace_pool_stats pool = pool_stats(TAILRACE_POOL_DEVICE);
        const size_t left = pool.budget_bytes - pool.charged_bytes;
        tailrace_buffer *filler = NULL;
        if (short_of_memory && has_gpu() && !current_device().integrated)
            filler = new_buffer(DEVICE, (left - 2 * TR_MIB) / (2 * TR_MIB) * (2 * TR_MIB));
        assert_ok(run_trial(&r.trial, true, &seed));
        tailrace_buffer_destroy(filler);
        assert_int_equal(pool_stats(TAILRACE_POOL_DEVICE).used_bytes, pool.used_bytes);
        destroy_rig(&r);
    }
}

TEST(many_rows_go_in_parts_and_long_rows_in_slabs)
{
    check_shape(12, 200000, 300000, false);
    check_shape(12, 200000, 300000, true);
    check_shape(3 * TR_MIB + 5, 2, 4, true);
}

TEST(scratch_memory_is_bounded)
{
    if (!has_gpu())
        skip();
    const rig r = new_rig(DEVICE, PAGEABLE, PAGEABLE, 256, 1000, 300000);
    assert_ok(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
    uint64_t seed = 4;
    assert_ok(run_trial(&r.trial, true, &seed));
    assert_in_range(pool_stats(TAILRACE_POOL_DEVICE).kept_bytes, 1, 64 * TR_MIB);
    destroy_rig(&r);
}

/* Both ways, with none of the file in memory at first, where the file system can drop it. */
TEST(rows_may_lie_in_a_mapped_file)
{
    const size_t width = 1000;
    const size_t rows = 12000;
    char *contents = random_bytes(rows * width, 5);
    FILE *file = tmpfile();
    assert_non_null(file);
    const int fd = fileno(file);
    assert_int_equal(write(fd, contents, rows * width), rows * width);
    assert_int_equal(fdatasync(fd), 0);
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    char *table = mmap(NULL, rows * width, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(table != MAP_FAILED);

    int32_t from[700];
    int32_t to[TR_COUNT_OF(from)];
    for (int32_t i = 0; i < (int32_t)TR_COUNT_OF(from); i++) {
        from[i] = i * 37 % 6000;
        to[i] = -1 - from[i];
        const size_t row = (size_t)from[i];
        memcpy(contents + (rows - 1 - row) * width, contents + row * width, width);
    }
    const size_t count = TR_COUNT_OF(from);
    tailrace_buffer *device = new_buffer(DEVICE, count * width);
    const tailrace_rows_copy up = {
        sizeof up, width, count, address_in(device), count, .src = table, rows, 0, from, 4};
    const tailrace_rows_copy down = {
        sizeof down, width, count, table, rows, 0, to, 4, .src = address_in(device), count};
    assert_ok(tailrace_memcpy_rows(&up, NULL));
    assert_ok(tailrace_memcpy_rows(&down, NULL));
    assert_same(table, contents, rows * width);
    tailrace_buffer_destroy(device);
    munmap(table, rows * width);
    fclose(file);
    free(contents);
}

static void check_bad_index(rig *r, bool in_source, int64_t index, bool kernel_checks)
{
    uint64_t seed = 6;
    int64_t *spoilt = &(in_source ? r->trial.src : r->trial.dst).indices[77];
    *spoilt = index;
    char words[128];
    snprintf(words, sizeof words, "index %lld is out of range for the %s's 50 rows",
             (long long)index, in_source ? "source" : "destination");

    r->trial.non_blocking = false;
    assert_fails(run_trial(&r->trial, kernel_checks, &seed), TAILRACE_ERROR_BAD_INDEX, words);
    assert_ok(tr_rows_take_fault());
    r->trial.non_blocking = true;
    tailrace_status status = run_trial(&r->trial, kernel_checks, &seed);
    *spoilt = 0;
    r->trial.non_blocking = false;
    if (kernel_checks) {
        assert_ok(status);
        status = in_source ? run_trial(&r->trial, true, &seed) : tr_rows_take_fault();
    }
    assert_fails(status, TAILRACE_ERROR_BAD_INDEX, words);
    assert_ok(tr_rows_take_fault());
}

TEST(an_index_out_of_range_is_named_and_touches_nothing)
{
    const int64_t bad[] = {50, -51, (int64_t)1 << 32, INT64_MAX, INT64_MIN};
    for (size_t each = 0; each < 2 * KINDS * KINDS; each++) {
        const tailrace_memory_kind dst = kinds[each / 2 / KINDS];
        const tailrace_memory_kind src = kinds[each / 2 % KINDS];
        const tailrace_memory_kind lists = each % 2 ? DEVICE : PAGEABLE;
        const bool kernel_checks = has_gpu() && lists == DEVICE && dst != PAGEABLE &&
                                   src != PAGEABLE && (dst == DEVICE || src == DEVICE);
        rig r = new_rig(dst, src, lists, 48, 50, 100);
        for (size_t i = 0; i < 2 * TR_COUNT_OF(bad); i++)
            check_bad_index(&r, i % 2, bad[i / 2], kernel_checks);
        destroy_rig(&r);
    }
}

typedef struct spoiler {
    volatile int64_t *indices;
    size_t count;
    atomic_bool stop;
} spoiler;

/* The indices go to just outside an array of 50 rows, and back. */
__attribute__((no_sanitize("thread"))) static void *spoil_indices(void *argument)
{
    spoiler *s = argument;
    for (uint64_t seed = 7; !s->stop; usleep(20)) {
        volatile int64_t *index = &s->indices[below(&seed, s->count)];
        *index = below(&seed, 2) ? 50 : -51;
        usleep(1);
        *index = 1;
    }
    return NULL;
}

TEST(indices_that_change_lead_nowhere_outside_the_arrays)
{
    if (!runs_natively()) /* the race is the point */
        skip();
    for (size_t pair = 0; pair < KINDS * KINDS; pair++) {
        const rig r = new_rig(kinds[pair / KINDS], kinds[pair % KINDS], PINNED, MARGIN, 50, 8000);
        const trial *t = &r.trial;
        const size_t bytes = bytes_of(&t->dst);
        char *image = memset(malloc(bytes), 1, bytes);
        assert_ok(tailrace_memcpy(t->dst.memory, image, bytes));
        memset(image, 2, bytes);
        memset(image + MARGIN, 3, bytes - 2 * MARGIN);
        assert_ok(tailrace_memcpy(t->src.memory, image, bytes));
        put_indices(&t->dst, t->count);
        put_indices(&t->src, t->count);

        spoiler s = {(int64_t *)t->dst.list, 2 * t->count, false};
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, spoil_indices, &s), 0);
        const tailrace_rows_copy copy = copy_of(t);
        unsigned seen = 0;
        for (int i = 0; i < 30; i++)
            seen |= 1U << tailrace_memcpy_rows(&copy, NULL);
        s.stop = true;
        pthread_join(thread, NULL);
        assert_int_equal(seen & ~(1U << TAILRACE_OK | 1U << TAILRACE_ERROR_BAD_INDEX), 0);

        assert_ok(tailrace_memcpy(image, t->dst.memory, bytes));
        for (size_t i = 0; i < bytes; i++)
            assert_true(image[i] == 1 || (image[i] == 3 && i >= MARGIN && i < bytes - MARGIN));
        free(image);
        destroy_rig(&r);
    }
}

TEST(a_call_that_only_enqueues_passes_a_busy_stream_and_consumes_its_indices)
{
    if (!has_gpu())
        skip();
    const tailrace_memory_kind pairs[][2] = {{DEVICE, PINNED}, {PINNED, DEVICE}, {DEVICE, DEVICE}};
    gate *held = gate_create();
    tailrace_stream *stream = new_stream(true);
    const tailrace_batch_options options = {sizeof options, .stream = stream};
    uint64_t seed = 8;
    for (size_t i = 0; i < 2 * TR_COUNT_OF(pairs); i++) {
        rig r = new_rig(pairs[i / 2][0], pairs[i / 2][1], kinds[i % 2], 4096, 40, 30);
        trial *t = &r.trial;
        t->non_blocking = true;
        assert_ok(run_trial(t, true, &seed)); /* loading the kernels may wait for the device */
        const size_t bytes = bytes_of(&t->dst);
        char *source = random_bytes(bytes, i);
        char *wanted = malloc(bytes);
        char *got = malloc(bytes);
        assert_ok(tailrace_memcpy(t->src.memory, source, bytes));
        assert_ok(tailrace_memcpy(wanted, t->dst.memory, bytes));

        gate_shut(held, stream);
        const tailrace_rows_copy copy = copy_of(t);
        assert_ok(tailrace_memcpy_rows(&copy, &options));
        memset(t->dst.list, 0, 2 * t->count * sizeof(int64_t));
        bool done;
        assert_ok(tailrace_stream_query(stream, &done));
        assert_false(done);
        gate_open(held);

        assert_ok(tailrace_stream_wait(stream));
        assert_ok(tailrace_memcpy(got, t->dst.memory, bytes));
        copy_by_loop(t, wanted, source, got);
        assert_same(got, wanted, bytes);
        free(got);
        free(wanted);
        free(source);
        destroy_rig(&r);
    }
    tailrace_stream_destroy(stream);
    gate_destroy(held);
}

static bool note_progress(size_t done, size_t count, void *user)
{
    size_t *seen = user;
    seen[0] = done;
    seen[1] = count;
    return seen[2];
}

TEST(progress_counts_bytes_and_can_cancel)
{
    for (size_t i = 0; i < KINDS; i++) {
        const rig r = new_rig(DEVICE, kinds[i], PAGEABLE, 100, 9, 7);
        put_indices(&r.trial.dst, 7);
        put_indices(&r.trial.src, 7);
        const tailrace_rows_copy copy = copy_of(&r.trial);
        size_t seen[3] = {0, 0, true};
        const tailrace_batch_options options = {sizeof options, .progress = note_progress,
                                                .user = seen};
        assert_ok(tailrace_memcpy_rows(&copy, &options));
        assert_int_equal(seen[0], 700);
        assert_int_equal(seen[1], 700);
        seen[2] = false;
        assert_fails(tailrace_memcpy_rows(&copy, &options), TAILRACE_ERROR_CANCELLED, "cancelled");
        destroy_rig(&r);
    }
}

TEST(empty_copies_move_nothing_but_check_their_indices)
{
    tailrace_rows_copy copy = {sizeof copy, .width = 8};
    assert_ok(tailrace_memcpy_rows(&copy, NULL));
    copy = (tailrace_rows_copy){
        sizeof copy, .count = 1, .dst_rows = 1, .src_rows = 4, .src_indices = (int32_t[]){-4}, 4};
    assert_ok(tailrace_memcpy_rows(&copy, NULL));
    copy.src_rows = 3;
    assert_fails(tailrace_memcpy_rows(&copy, NULL), TAILRACE_ERROR_BAD_INDEX, "index -4");
    copy.dst = (char[8]){0};
    copy.width = 8;
    copy.src_rows = 0;
    assert_fails(tailrace_memcpy_rows(&copy, NULL), TAILRACE_ERROR_BAD_INDEX, "source's 0 rows");
}

TEST(columns_of_one_array_do_not_overlap)
{
    char table[] = "ab..cd..ef..";
    tailrace_rows_copy copy = {sizeof copy,          2, 3, table + 2, 3, 4, .src = table, 3, 4,
                               (int32_t[]){2, 0, 1}, 4};
    assert_ok(tailrace_memcpy_rows(&copy, NULL));
    assert_string_equal(table, "abefcdabefcd");
    for (int shift = 0; shift <= 1; shift++) {
        copy.dst = table + shift;
        assert_fails(tailrace_memcpy_rows(&copy, NULL), TAILRACE_ERROR_INVALID_ARGUMENT, "overlap");
    }
}

#define assert_refused(field, value, words)                                                        \
    do {                                                                                           \
        tailrace_rows_copy bad = good;                                                             \
        bad.field = value;                                                                         \
        assert_fails(tailrace_memcpy_rows(&bad, NULL), TAILRACE_ERROR_INVALID_ARGUMENT, words);    \
    } while (0)

TEST(bad_arguments_are_refused_before_any_byte_moves)
{
    int64_t dst[2] = {0};
    const int64_t src[2] = {1, 1};
    const int64_t indices[3] = {0};
    tailrace_rows_copy good = {sizeof good, 8, 2, dst, 2, .src = src, 2, 0, indices, 8};
    assert_fails(tailrace_memcpy_rows(NULL, NULL), TAILRACE_ERROR_INVALID_ARGUMENT, "copy is NULL");
    assert_refused(struct_size, sizeof(void *), "struct_size");
    assert_refused(dst, NULL, "destination is NULL");
    assert_refused(dst_rows, 1, "1 rows and no indices");
    assert_refused(dst_pitch, 7, "pitch of 7");
    assert_refused(src_pitch, SIZE_MAX, "address space");
    assert_refused(src_rows, SIZE_MAX, "past the limit");
    assert_refused(count, SIZE_MAX / 4, "overflows");
    assert_refused(src_index_bytes, 2, "not 4 or 8");
    assert_refused(src_indices, (const char *)indices + 4, "not aligned");
    assert_refused(src_indices, dst, "overlaps the source's index list");
    if (has_gpu()) {
        tailrace_buffer *device = new_buffer(DEVICE, 512);
        good.src = address_in(device);
        assert_refused(src_rows, TR_MIB / 2, "allocation");
        tailrace_buffer_destroy(device);
    }
    assert_int_equal(dst[0] | dst[1], 0);
}

/* `--few` is for a run under compute-sanitizer. */
int main(int argc, char **argv)
{
    use_a_team();
    assert_ok(tailrace_option_set("device_max", "128M"));
    const struct CMUnitTest few[] = {
        cmocka_unit_test(any_two_kinds_with_indices_anywhere),
        cmocka_unit_test(an_index_out_of_range_is_named_and_touches_nothing),
    };
    if (argc > 1 && strcmp(argv[1], "--few") == 0) {
        rounds = 10;
        return cmocka_run_group_tests(few, NULL, NULL);
    }
    warm_up_ring();
    const struct CMUnitTest rest[] = {
        cmocka_unit_test(arrays_and_indices_may_be_on_another_gpu),
        cmocka_unit_test(many_rows_go_in_parts_and_long_rows_in_slabs),
        cmocka_unit_test(scratch_memory_is_bounded),
        cmocka_unit_test(rows_may_lie_in_a_mapped_file),
        cmocka_unit_test(indices_that_change_lead_nowhere_outside_the_arrays),
        cmocka_unit_test(a_call_that_only_enqueues_passes_a_busy_stream_and_consumes_its_indices),
        cmocka_unit_test(progress_counts_bytes_and_can_cancel),
        cmocka_unit_test(empty_copies_move_nothing_but_check_their_indices),
        cmocka_unit_test(columns_of_one_array_do_not_overlap),
        cmocka_unit_test(bad_arguments_are_refused_before_any_byte_moves),
    };
    const int failed = cmocka_run_group_tests(few, NULL, NULL);
    return failed + cmocka_run_group_tests(rest, NULL, NULL);
}
