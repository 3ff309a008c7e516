/* Sixteen threads make random copies, strided and indexed ones, batches, conversions, packed
 * copies, file transfers, pipelines, streamed weights and checkpoints, over mixed kinds, sizes and
 * streams. Every byte is checked, and nothing may pile up.
 *
 *     test_stress [SECONDS [LARGEST_MIB [SEED]]]
 */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "pipeline/trial.h"
#include "support/files.h"
#include "support/weights.h"
#include "transform/convert.h"

#define THREADS 16
#define EPOCHS 10
#define MARGIN ((size_t)256) /* on each side of what is written, and must not change */
#define MAX_RANGES 200
#define MAX_GROUPS 10
#define MAX_TENSORS 4
#define STALL_SECONDS 120

/* Each thread can keep two I/O threads for a pipeline, and one for a copy. */
#define MAX_IO_THREADS (3 * THREADS)
#define MEMORY_SLACK (32 * TR_MIB)

static double seconds = 2;
static size_t largest = 2 * TR_MIB;
static uint64_t first_seed = 1;

static char *source;  /* random bytes, twice `largest` with margins; the file "in" has the same */
static char *weights; /* as many bytes, which shrink when they are packed */
static size_t source_bytes;
static tailrace_file *source_file;
static uint64_t epoch_end_ns;
static _Atomic uint64_t operations, checked_bytes;

typedef struct worker {
    uint64_t seed;
    tailrace_stream *streams[4];
    void *stream; /* of this operation */
} worker;

static size_t below(worker *w, size_t limit)
{
    return random_next(&w->seed) % limit;
}

/* As likely to be of one order of magnitude as of another. */
static size_t any_size(worker *w, size_t limit)
{
    return 1 + below(w, tr_max(limit >> below(w, below(w, 2) ? 4 : 20), 1));
}

static tailrace_memory_kind any_kind(worker *w)
{
    static const tailrace_memory_kind kinds[] = {
        TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_PAGEABLE, TAILRACE_MEMORY_PAGEABLE,
        TAILRACE_MEMORY_DEVICE,   TAILRACE_MEMORY_DEVICE,   TAILRACE_MEMORY_DEVICE,
        TAILRACE_MEMORY_PITCHED,  TAILRACE_MEMORY_PINNED,   TAILRACE_MEMORY_MAPPED};
    if (below(w, 64) == 0) /* it is slow to allocate */
        return TAILRACE_MEMORY_WRITE_COMBINED;
    return kinds[below(w, TR_COUNT_OF(kinds))];
}

/* Memory of any kind and alignment, and a model of what it should hold. */
typedef struct area {
    tailrace_buffer *buffer;
    size_t bytes; /* with the margins */
    char *start;
    char *model_start;
    char *address; /* past the margin, as `model` is */
    char *model;
} area;

static area new_area(worker *w, size_t bytes)
{
    const size_t before = MARGIN - below(w, 2) * below(w, 64);
    area made = {.bytes = before + bytes + MARGIN};
    made.buffer = new_buffer(any_kind(w), made.bytes);
    made.start = address_in(made.buffer);
    made.model_start = malloc(made.bytes);
    made.address = made.start + before;
    made.model = made.model_start + before;
    const char *contents = source + below(w, source_bytes - made.bytes);
    memcpy(made.model_start, contents, made.bytes);
    assert_ok(tailrace_memcpy_async(made.start, contents, made.bytes, w->stream));
    return made;
}

/* Gives it other contents, in the stream's order. */
static void overwrite(worker *w, area old)
{
    const char *contents = source + below(w, source_bytes - old.bytes);
    memcpy(old.model_start, contents, old.bytes);
    assert_ok(tailrace_memcpy_async(old.start, contents, old.bytes, w->stream));
}

static void check_and_free(worker *w, area done)
{
    char *found = malloc(done.bytes);
    assert_ok(tailrace_memcpy_async(found, done.start, done.bytes, w->stream));
    assert_same(found, done.model_start, done.bytes);
    checked_bytes += done.bytes;
    assert_ok(tailrace_buffer_destroy_async(done.buffer, w->stream));
    free(done.model_start);
    free(found);
}

static void copy_flat(worker *w)
{
    const size_t bytes = any_size(w, largest);
    const area from = new_area(w, bytes);
    const area to = new_area(w, bytes);
    memcpy(to.model, from.model, bytes);
    if (below(w, 2)) {
        assert_ok(tailrace_memcpy_async(to.address, from.address, bytes, w->stream));
    } else {
        tailrace_copy *copy;
        assert_ok(tailrace_copy_start(to.address, from.address, bytes, w->stream, &copy));
        assert_ok(below(w, 2) ? tailrace_copy_wait(copy) : tailrace_copy_precede(copy, w->stream));
        tailrace_copy_destroy(copy);
    }
    check_and_free(w, to);
    check_and_free(w, from);
}

static void copy_strided(worker *w)
{
    const size_t width = any_size(w, 8192);
    const size_t pitches[] = {width + below(w, 200), width + below(w, 200)};
    const size_t rows = any_size(w, tr_min(largest / (width + 200), 20000));
    const area from = new_area(w, rows * pitches[0]);
    const area to = new_area(w, rows * pitches[1]);
    for (size_t row = 0; row < rows; row++)
        memcpy(to.model + row * pitches[1], from.model + row * pitches[0], width);
    assert_ok(tailrace_memcpy_2d_async(to.address, pitches[1], from.address, pitches[0], width,
                                       rows, w->stream));
    check_and_free(w, to);
    check_and_free(w, from);
}

/* Of either size, in memory of any kind, and some counted from the end. */
static tailrace_buffer *new_indices(worker *w, const size_t *rows, size_t count, size_t array_rows,
                                    size_t *index_bytes)
{
    *index_bytes = below(w, 2) ? sizeof(int32_t) : sizeof(int64_t);
    void *indices = calloc(count, *index_bytes);
    for (size_t i = 0; i < count; i++) {
        const int64_t index = (int64_t)rows[i] - (below(w, 8) ? 0 : (int64_t)array_rows);
        if (*index_bytes == sizeof(int32_t))
            ((int32_t *)indices)[i] = (int32_t)index;
        else
            ((int64_t *)indices)[i] = index;
    }
    tailrace_buffer *made = new_buffer(any_kind(w), count * *index_bytes);
    assert_ok(tailrace_memcpy_async(address_in(made), indices, count * *index_bytes, w->stream));
    assert_ok(
        tailrace_stream_wait(w->stream)); /* a copy that is only enqueued reads them at once */
    free(indices);
    return made;
}

/* Gathers rows, scatters them, or both. */
static void copy_rows(worker *w)
{
    const size_t width = any_size(w, 8192);
    const size_t most = tr_min(largest / (width + 200), 20000);
    tailrace_rows_copy copy = {sizeof copy, width, .count = any_size(w, most)};
    copy.dst_rows = copy.count + below(w, most - copy.count + 1);
    copy.src_rows = copy.count + below(w, most - copy.count + 1);
    copy.dst_pitch = width + below(w, 2) * below(w, 200);
    copy.src_pitch = width + below(w, 2) * below(w, 200);
    copy.non_blocking = below(w, 2);
    const area from = new_area(w, copy.src_rows * copy.src_pitch);
    const area to = new_area(w, copy.dst_rows * copy.dst_pitch);
    const bool gathers = below(w, 3);
    const bool scatters = !gathers || below(w, 2);

    size_t *src_rows = calloc(copy.count, sizeof *src_rows);
    size_t *dst_rows = calloc(copy.dst_rows, sizeof *dst_rows);
    for (size_t i = 0; i < copy.dst_rows; i++) { /* a shuffle, so that no row is written twice */
        const size_t other = scatters ? below(w, i + 1) : i;
        dst_rows[i] = dst_rows[other];
        dst_rows[other] = i;
    }
    for (size_t i = 0; i < copy.count; i++) {
        src_rows[i] = gathers ? below(w, copy.src_rows) : i;
        memcpy(to.model + dst_rows[i] * copy.dst_pitch, from.model + src_rows[i] * copy.src_pitch,
               width);
    }
    tailrace_buffer *indices[] = {
        new_indices(w, dst_rows, copy.count, copy.dst_rows, &copy.dst_index_bytes),
        new_indices(w, src_rows, copy.count, copy.src_rows, &copy.src_index_bytes)};
    copy.dst = to.address;
    copy.src = from.address;
    copy.dst_indices = scatters ? address_in(indices[0]) : NULL;
    copy.src_indices = gathers ? address_in(indices[1]) : NULL;
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = w->stream};
    assert_ok(tailrace_memcpy_rows(&copy, &options));
    for (size_t i = 0; i < TR_COUNT_OF(indices); i++)
        assert_ok(tailrace_buffer_destroy_async(indices[i], w->stream));
    check_and_free(w, to);
    check_and_free(w, from);
    free(dst_rows);
    free(src_rows);
}

/* Through a wider type and back, which loses nothing. */
static void convert_twice(worker *w)
{
    const size_t count = any_size(w, largest / sizeof(int64_t));
    const area from = new_area(w, count * sizeof(int32_t));
    const area wide = new_area(w, count * sizeof(int64_t));
    const area to = new_area(w, count * sizeof(int32_t));
    const tr_conversion widen = {TAILRACE_DTYPE_INT64, TAILRACE_DTYPE_INT32};
    assert_ok(tr_convert(widen, wide.model, from.model, count, false));
    memcpy(to.model, from.model, count * sizeof(int32_t));
    const tailrace_convert_range steps[] = {
        {sizeof *steps, wide.address, from.address, widen.to, widen.from, 1, .shape = &count},
        {sizeof *steps, to.address, wide.address, widen.from, widen.to, 1, .shape = &count},
    };
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = w->stream};
    for (size_t i = 0; i < TR_COUNT_OF(steps); i++)
        assert_ok(tailrace_memcpy_convert(&steps[i], 1, &options));
    check_and_free(w, to);
    check_and_free(w, wide);
    check_and_free(w, from);
}

/* Packed beforehand, or on the way. */
static void send_packed(worker *w)
{
    const size_t bytes = any_size(w, largest);
    const area to = new_area(w, bytes);
    const char *src = weights + 2 * below(w, (source_bytes - bytes) / 2);
    memcpy(to.model, src, bytes);
    tailrace_packed *packed = NULL;
    if (below(w, 2)) {
        const tailrace_pack_options options = {sizeof options, src, bytes, TAILRACE_DTYPE_BFLOAT16,
                                               below(w, 2) ? TAILRACE_MEMORY_PINNED
                                                           : TAILRACE_MEMORY_PAGEABLE};
        assert_ok(tailrace_pack(&options, &packed));
        assert_ok(tailrace_unpack(to.address, packed, w->stream));
    } else {
        assert_ok(tailrace_memcpy_async(to.address, src, bytes, w->stream));
    }
    check_and_free(w, to);
    tailrace_packed_destroy(packed);
}

/* Ranges of the source, from memory or from its file. */
static void gather(worker *w)
{
    const size_t bytes = any_size(w, largest);
    const size_t longest = tr_max(bytes >> below(w, 8), 1);
    const area to = new_area(w, bytes);
    tailrace_copy_range copies[MAX_RANGES];
    tailrace_file_range reads[MAX_RANGES];
    size_t count = 0;
    for (size_t at = 0, offset = 0; at < bytes && count < MAX_RANGES; count++) {
        const size_t length = tr_min(1 + below(w, longest), bytes - at);
        if (below(w, 4) == 0 || offset + length > source_bytes)
            offset = below(w, source_bytes - length);
        copies[count] = (tailrace_copy_range){to.address + at, source + offset, length};
        reads[count] = (tailrace_file_range){source_file, offset, to.address + at, length};
        memcpy(to.model + at, source + offset, length);
        at += length + below(w, 2) * below(w, 256);
        offset += length;
    }
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = w->stream};
    assert_ok(below(w, 3) ? tailrace_file_read_batch(reads, count, &options)
                          : tailrace_memcpy_batch(copies, count, &options));
    check_and_free(w, to);
}

static void write_and_read_back(worker *w)
{
    const size_t bytes = any_size(w, largest / 4);
    const size_t offset = below(w, 10000);
    const area from = new_area(w, bytes);
    const area to = new_area(w, bytes);
    memcpy(to.model, from.model, bytes);
    tailrace_file *file;
    assert_ok(tailrace_file_create_scratch(".", &file));
    assert_ok(tailrace_file_write(file, offset, from.address, bytes, w->stream));
    assert_ok(tailrace_file_read(file, offset, to.address, bytes, w->stream));
    tailrace_file_close(file);
    check_and_free(w, to);
    check_and_free(w, from);
}

static void run_pipeline(worker *w)
{
    trial t = {.words = 1 + below(w, 4), .layers = 1 + below(w, 3), .seed = w->seed};
    t.count = any_size(w, largest / 16 / (t.words * t.layers * sizeof(uint32_t)));
    t.in_place = below(w, 4) == 0;
    t.halo = t.in_place ? 0 : below(w, 3);
    t.periodic = below(w, 2);
    for (size_t i = 0; i < ARRAYS; i++)
        t.kinds[i] = any_kind(w);
    trial_open(&t);
    t.options.schedule = (tailrace_schedule)below(w, TAILRACE_SCHEDULE_MANAGED);
    t.options.chunk_elements = below(w, 2) * (1 + t.count / (1 + below(w, 12)));
    trial_run_once(&t);
    checked_bytes += t.count * t.words * t.layers * sizeof(uint32_t);
    trial_close(&t);
}

/* Groups of one range each, from memory or the file. Every use leaves a copy of what it saw, so the
 * slots are reused while the stream still has work on them. */
static void stream_weights(worker *w)
{
    const size_t count = 4 + below(w, MAX_GROUPS - 3);
    const size_t longest = any_size(w, largest / (2 * MAX_GROUPS));
    /* They may be pinned where they are, so no other thread shares them. */
    char *own =
        memcpy(malloc(count * longest), weights + 2 * below(w, largest / 2), count * longest);
    tailrace_weight_range ranges[MAX_GROUPS];
    tailrace_weight_group groups[MAX_GROUPS];
    for (size_t i = 0; i < count; i++) {
        ranges[i] = (tailrace_weight_range){.bytes = longest - below(w, longest / 2 + 1),
                                            .dtype = TAILRACE_DTYPE_BFLOAT16};
        ranges[i].bytes -= ranges[i].bytes % 2;
        if (below(w, 4) == 0) {
            ranges[i].file = source_file;
            ranges[i].offset = below(w, source_bytes - longest);
        } else {
            ranges[i].address = own + i * longest;
        }
        groups[i] = (tailrace_weight_group){&ranges[i], 1};
    }
    const tailrace_weights_options options = {
        sizeof options,
        groups,
        count,
        .device_bytes = (3 + below(w, count - 3)) * tr_round_up(longest, 256),
        .pinned_bytes = below(w, 2) * any_size(w, count * longest),
        .pack = below(w, 3) == 0};
    tailrace_weights *streamed;
    assert_ok(tailrace_weights_create(&options, &streamed));

    const area seen = new_area(w, 2 * count * longest);
    for (size_t use = 0; use < 2 * count; use++) {
        const size_t group = below(w, 8) ? use % count : below(w, count);
        const tailrace_weight_range *range = &ranges[group];
        void *address;
        assert_ok(tailrace_weights_acquire(streamed, group, w->stream, &address));
        assert_ok(
            tailrace_memcpy_async(seen.address + use * longest, address, range->bytes, w->stream));
        assert_ok(tailrace_weights_release(streamed, group, w->stream));
        memcpy(seen.model + use * longest, range->file ? source + range->offset : range->address,
               range->bytes);
    }
    check_and_free(w, seen);
    tailrace_weights_destroy(streamed);
    free(own);
}

typedef struct checkpoint {
    char path[32];
    size_t count;
    tailrace_tensor tensors[MAX_TENSORS];
    size_t sizes[MAX_TENSORS];
    area from[MAX_TENSORS];
    bool durable;
} checkpoint;

/* The sources are overwritten as early as the contract allows. */
static void take_snapshot(worker *w, const checkpoint *c)
{
    tailrace_snapshot_source sources[MAX_TENSORS];
    for (size_t i = 0; i < c->count; i++)
        sources[i] = (tailrace_snapshot_source){sizeof *sources, c->from[i].address,
                                                .overlapped = below(w, 3) == 0};
    const tailrace_snapshot_options options = {
        sizeof options, w->stream, .host_memory = below(w, 4) ? 0 : TR_MIB + below(w, largest),
        .not_durable = !c->durable};
    tailrace_snapshot *snapshot;
    assert_ok(tailrace_snapshot_start(c->path, c->tensors, sources, c->count, NULL, 0, &options,
                                      &snapshot));
    for (size_t i = 0; i < c->count; i++) {
        if (sources[i].overlapped)
            assert_ok(tailrace_snapshot_precede(snapshot, w->stream));
        overwrite(w, c->from[i]);
    }
    assert_ok(tailrace_snapshot_wait(snapshot, TAILRACE_SNAPSHOT_WRITTEN, -1));
    tailrace_snapshot_destroy(snapshot);
}

static void save_at_once(const worker *w, const checkpoint *c)
{
    const void *addresses[MAX_TENSORS];
    for (size_t i = 0; i < c->count; i++)
        addresses[i] = c->from[i].address;
    const tailrace_batch_options options = {sizeof options, w->stream, .durable = c->durable};
    assert_ok(
        tailrace_safetensors_save(c->path, c->tensors, addresses, c->count, NULL, 0, &options));
}

/* Each thread has one file at a time, of at most half the largest size. */
static void save_and_load(worker *w)
{
    static const char *const names[MAX_TENSORS] = {"a", "b", "c", "d"};
    const size_t count = 1 + below(w, MAX_TENSORS);
    checkpoint c = {.count = count, .durable = below(w, 8) == 0};
    snprintf(c.path, sizeof c.path, "checkpoint-%p", (void *)w);
    area to[MAX_TENSORS];
    for (size_t i = 0; i < count; i++) {
        c.sizes[i] = any_size(w, largest / 2 / count);
        c.tensors[i] = (tailrace_tensor){sizeof *c.tensors,    names[i],
                                         TAILRACE_DTYPE_UINT8, .dimensions = 1,
                                         .shape = &c.sizes[i], .bytes = c.sizes[i]};
        c.from[i] = new_area(w, c.sizes[i]);
        to[i] = new_area(w, c.sizes[i]);
        memcpy(to[i].model, c.from[i].model, c.sizes[i]);
    }
    if (below(w, 4))
        take_snapshot(w, &c);
    else
        save_at_once(w, &c);

    tailrace_tensors *saved;
    assert_ok(tailrace_tensors_open(c.path, &saved));
    const tailrace_batch_options options = {.struct_size = sizeof options, .stream = w->stream};
    for (size_t i = 0; i < count; i++) {
        size_t index;
        void *address = to[i].address;
        assert_ok(tailrace_tensors_find(saved, names[i], &index));
        assert_ok(tailrace_tensors_read(saved, &index, &address, 1, &options));
        check_and_free(w, to[i]);
        check_and_free(w, c.from[i]);
    }
    tailrace_tensors_close(saved);
    assert_int_equal(unlink(c.path), 0);
}

static void *work(void *argument)
{
    static void (*const jobs[])(worker *) = {copy_flat,           copy_flat,      copy_strided,
                                             copy_rows,           gather,         gather,
                                             write_and_read_back, run_pipeline,   convert_twice,
                                             send_packed,         stream_weights, save_and_load};
    worker *w = argument;
    do {
        w->stream = w->streams[below(w, TR_COUNT_OF(w->streams))];
        jobs[below(w, TR_COUNT_OF(jobs))](w);
        operations++;
    } while (tr_now_ns() < epoch_end_ns);
    return NULL;
}

typedef struct usage {
    size_t resident, pinned, device; /* bytes */
    size_t threads, io_threads, descriptors;
} usage;

static size_t count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static size_t resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoull(strchr(line, ' '), NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* What is left once all that is kept for reuse has been given back. */
static usage measure(void)
{
    assert_ok(tailrace_device_wait());
    assert_ok(tailrace_pool_trim(TAILRACE_POOL_PINNED, 0));
    assert_ok(tailrace_pool_trim(TAILRACE_POOL_DEVICE, 0));
    malloc_trim(0);
    const tailrace_pool_stats device = pool_stats(TAILRACE_POOL_DEVICE);
    return (usage){resident_bytes(),
                   pool_stats(TAILRACE_POOL_PINNED).charged_bytes,
                   device.used_bytes + device.kept_bytes,
                   count_threads(""),
                   count_threads("tailrace-copy"),
                   count_descriptors()};
}

static usage run_epoch(worker *workers)
{
    pthread_t threads[THREADS];
    epoch_end_ns = tr_now_ns() + (uint64_t)(seconds / EPOCHS * 1e9);
    alarm((unsigned)(seconds / EPOCHS) + STALL_SECONDS); /* a hang ends the process */
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    const usage now = measure();
    printf("%9ju operations, %8.1f GiB checked; %4zu MiB resident, %3zu pinned, %zu on the device; "
           "%zu threads, %zu of them for I/O; %zu descriptors\n",
           (uintmax_t)operations, (double)checked_bytes / (double)TR_GIB, now.resident / TR_MIB,
           now.pinned / TR_MIB, now.device / TR_MIB, now.threads, now.io_threads, now.descriptors);
    fflush(stdout);
    return now;
}

static void open_workers(worker *workers, tailrace_stream *shared)
{
    for (size_t i = 0; i < THREADS; i++)
        workers[i] = (worker){.seed = first_seed * THREADS + i,
                              .streams = {new_stream(true), new_stream(false), shared, NULL}};
    /* The first of them makes the trials' kernel, which no two threads may do at once. */
    run_pipeline(&workers[0]);
    warm_up_ring();
}

TEST(every_byte_is_right_and_nothing_piles_up)
{
    source_bytes = 2 * largest + 4 * MARGIN;
    source = random_bytes(source_bytes, first_seed);
    weights = weight_bytes(source_bytes, TAILRACE_DTYPE_BFLOAT16, first_seed);
    write_file("in", source, source_bytes);
    source_file = open_file("in");
    tailrace_stream *shared = new_stream(true);
    worker workers[THREADS];
    open_workers(workers, shared);

    usage epochs[EPOCHS];
    for (size_t i = 0; i < EPOCHS; i++)
        epochs[i] = run_epoch(workers);
    const usage warm = epochs[EPOCHS / 3];
    const usage last = epochs[EPOCHS - 1];
    assert_int_equal(last.pinned, warm.pinned);
    assert_int_equal(last.device, 0);
    assert_int_equal(last.descriptors, warm.descriptors);
    assert_in_range(last.io_threads, 0, MAX_IO_THREADS);
    /* A thread is listed for a moment after it has been joined. */
    assert_in_range(last.threads - last.io_threads, 1, warm.threads - warm.io_threads + THREADS);
    if (runs_natively())
        assert_in_range(last.resident, 1, warm.resident + MEMORY_SLACK);

    for (size_t i = 0; i < THREADS; i++) {
        tailrace_stream_destroy(workers[i].streams[0]);
        tailrace_stream_destroy(workers[i].streams[1]);
    }
    tailrace_stream_destroy(shared);
    tailrace_file_close(source_file);
    free(weights);
    free(source);
}

int main(int count, char **arguments)
{
    if (count > 1)
        seconds = strtod(arguments[1], NULL);
    if (count > 2)
        largest = strtoull(arguments[2], NULL, 10) * TR_MIB;
    if (count > 3)
        first_seed = strtoull(arguments[3], NULL, 10);
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* a failure cannot jump out of another thread */
    setenv("TAILRACE_PACK", "on", 0);
    mallopt(M_ARENA_MAX, 1); /* the others cannot be trimmed */
    if (sysconf(_SC_NPROCESSORS_ONLN) < THREADS)
        use_a_team();
    enter_scratch_folder();
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_byte_is_right_and_nothing_piles_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
