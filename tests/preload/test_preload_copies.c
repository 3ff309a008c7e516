/* Every hooked copy, found in every way. The library that this program links shares the preload's
 * engine, so its counters tell which route a copy took. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/plan.h"
#include "preload_support.h"
#include "support/cuda_support.h"
#include "support/kernels.h"

/* Every copy is made between two of these. */
#define PITCH ((size_t)1152)
#define HEIGHT ((size_t)100)
#define BYTES (PITCH * HEIGHT * 4)

#define PER_THREAD_VERSION 7000

typedef enum shape {
    FLAT,
    ROWS,
    PLANES
} shape;

enum {
    UP = 1,
    DOWN = 2,
    ASYNC = 4,
    PER_THREAD = 8,
};

typedef struct entry {
    const char *symbol;
    const char *name;
    int version;
    shape shape;
    unsigned traits;
    void (*linked)(void);
} entry;

/* clang-format off */
#define AND_PER_THREAD(name, revision, suffix, version, shape, traits) \
    {#name #revision, #name, version, shape, traits, (void (*)(void))name##revision}, \
    {#name #revision #suffix, #name, PER_THREAD_VERSION, shape, (traits) | PER_THREAD, \
     (void (*)(void))name##revision##suffix}
static const entry entries[] = {
    AND_PER_THREAD(cuMemcpy, , _ptds, 4000, FLAT, UP | DOWN),
    AND_PER_THREAD(cuMemcpyHtoD, _v2, _ptds, 3020, FLAT, UP),
    AND_PER_THREAD(cuMemcpyDtoH, _v2, _ptds, 3020, FLAT, DOWN),
    AND_PER_THREAD(cuMemcpy2D, _v2, _ptds, 3020, ROWS, UP | DOWN),
    AND_PER_THREAD(cuMemcpy2DUnaligned, _v2, _ptds, 3020, ROWS, UP | DOWN),
    AND_PER_THREAD(cuMemcpy3D, _v2, _ptds, 3020, PLANES, UP | DOWN),
    AND_PER_THREAD(cuMemcpyAsync, , _ptsz, 4000, FLAT, UP | DOWN | ASYNC),
    AND_PER_THREAD(cuMemcpyHtoDAsync, _v2, _ptsz, 3020, FLAT, UP | ASYNC),
    AND_PER_THREAD(cuMemcpyDtoHAsync, _v2, _ptsz, 3020, FLAT, DOWN | ASYNC),
    AND_PER_THREAD(cuMemcpy2DAsync, _v2, _ptsz, 3020, ROWS, UP | DOWN | ASYNC),
    AND_PER_THREAD(cuMemcpy3DAsync, _v2, _ptsz, 3020, PLANES, UP | DOWN | ASYNC),
};
/* clang-format on */

#define END (entries + TR_COUNT_OF(entries))

/* Large enough to be staged, and within BYTES at the offsets below. */
static const tailrace_extent large[] = {
    [FLAT] = {BYTES - 77, 1, 1}, [ROWS] = {1001, 280, 1}, [PLANES] = {1001, 95, 3}};
static const tailrace_extent small[] = {
    [FLAT] = {1024, 1, 1}, [ROWS] = {100, 4, 1}, [PLANES] = {100, 4, 2}};

static char *device;

static tr_cu_side_3d side_at(char *memory, shape of, size_t shift)
{
    return (tr_cu_side_3d){
        .x_bytes = 3 + shift,
        .y = of == FLAT ? 0 : 2 + shift,
        .z = of == PLANES ? shift : 0,
        .memory_type = memory == device ? TR_CU_MEMORY_DEVICE : TR_CU_MEMORY_HOST,
        .host = memory == device ? NULL : memory,
        .device = memory == device ? address_of(memory) : 0,
        .pitch = PITCH - 64 * shift,
        .height = HEIGHT - shift,
    };
}

static tr_cu_side_2d flatten(tr_cu_side_3d side)
{
    return (tr_cu_side_2d){side.x_bytes, side.y, side.memory_type, side.host,
                           side.device,  NULL,   side.pitch};
}

static tr_cu_result call(void *function, const entry *e, char *dst, char *src, tailrace_extent size,
                         void *stream)
{
    tr_cu_copy_3d planes = {side_at(src, e->shape, 0), side_at(dst, e->shape, 1), size.width,
                            size.rows, size.planes};
    tr_cu_copy_2d rows = {flatten(planes.source), flatten(planes.destination), size.width,
                          size.rows};
    const void *described = e->shape == ROWS ? (void *)&rows : (void *)&planes;
    dst += planes.destination.x_bytes;
    src += planes.source.x_bytes;
    if (e->shape == FLAT && e->traits & ASYNC)
        return CALL(function, (void *, void *, size_t, void *), (dst, src, size.width, stream));
    if (e->shape == FLAT)
        return CALL(function, (void *, void *, size_t), (dst, src, size.width));
    if (e->traits & ASYNC)
        return CALL(function, (const void *, void *), (described, stream));
    return CALL(function, (const void *), (described));
}

static char *row_of(char *memory, tr_cu_side_3d side, size_t y, size_t z)
{
    return memory + ((side.z + z) * side.height + side.y + y) * side.pitch + side.x_bytes;
}

/* What `call` does, on the CPU. */
static void model(const entry *e, char *dst, char *src, tailrace_extent size)
{
    for (size_t z = 0; z < size.planes; z++) {
        for (size_t y = 0; y < size.rows; y++)
            memcpy(row_of(dst, side_at(dst, e->shape, 1), y, z),
                   row_of(src, side_at(src, e->shape, 0), y, z), size.width);
    }
}

static void write_device(const char *bytes)
{
    assert_cu(
        CALL(unhooked("cuMemcpyHtoD_v2"), (void *, const void *, size_t), (device, bytes, BYTES)));
    assert_cu(cuCtxSynchronize());
}

static void expect_device(const char *expected)
{
    static char found[BYTES];
    assert_cu(cuCtxSynchronize());
    assert_cu(CALL(unhooked("cuMemcpyDtoH_v2"), (void *, void *, size_t), (found, device, BYTES)));
    assert_same(found, expected, BYTES);
}

/* A copy that is staged has to be done with pageable memory on return, with no wait. */
static void check_copy(void *function, const entry *e, bool up, tailrace_extent size)
{
    static uint64_t seed;
    char *source = random_bytes(BYTES, ++seed);
    char *expected = random_bytes(BYTES, ++seed);
    char *host = random_bytes(BYTES, up ? seed - 1 : seed);
    write_device(up ? expected : source);
    model(e, expected, source, size);

    size_t bytes = size.width * size.rows * size.planes;
    tailrace_route route = device_stages() ? TAILRACE_ROUTE_STAGED : TAILRACE_ROUTE_PLATFORM;
    if (bytes < TR_PLAN_MIN_STAGED)
        route = TAILRACE_ROUTE_SMALL;
    uint64_t before = bytes_by_route(route);
    assert_cu(call(function, e, up ? device : host, up ? host : device, size, NULL));
    if (bytes_by_route(route) - before != bytes)
        fail_msg("%s did not take the route %s", e->symbol, tailrace_route_name(route));

    if (route != TAILRACE_ROUTE_STAGED)
        assert_cu(cuCtxSynchronize());
    if (up) {
        memset(host, 0, BYTES);
        expect_device(expected);
    } else {
        assert_same(host, expected, BYTES);
    }
    free(source);
    free(expected);
    free(host);
}

static void check_entry(void *function, const entry *e, const tailrace_extent sizes[])
{
    if (e->traits & UP)
        check_copy(function, e, true, sizes[e->shape]);
    if (e->traits & DOWN)
        check_copy(function, e, false, sizes[e->shape]);
}

static void *linked(const entry *e)
{
    void *address;
    memcpy((void *)&address, (const void *)&e->linked, sizeof address);
    return address;
}

TEST(linked_symbols)
{
    for (const entry *e = entries; e < END; e++)
        check_entry(linked(e), e, large);
}

TEST(dlsym_with_any_handle)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    for (const entry *e = entries; e < END; e++) {
        void *function = dlsym(driver, e->symbol);
        check_entry(function, e, large);
        assert_ptr_equal(dlsym(RTLD_DEFAULT, e->symbol), function);
        assert_ptr_equal(dlsym(RTLD_NEXT, e->symbol), function);
        assert_ptr_equal(dlsym(dlopen(NULL, RTLD_NOW), e->symbol), function);
    }
}

static void *get_proc_address(void *lookup, bool v2, const char *name, int version, uint64_t flags)
{
    void *function = NULL;
    int status = -1;
    if (v2) {
        assert_cu(CALL(lookup, (const char *, void **, int, uint64_t, int *),
                       (name, &function, version, flags, &status)));
        assert_int_equal(status, TR_CU_LOOKUP_FOUND);
    } else {
        assert_cu(CALL(lookup, (const char *, void **, int, uint64_t),
                       (name, &function, version, flags)));
    }
    return function;
}

/* As the runtime does it: one dlsym, then the lookup is asked for itself, then for the rest. */
static void check_runtimes_way(const char *symbol, bool v2)
{
    void *lookup = dlsym(dlopen("libcuda.so.1", RTLD_NOW), symbol);
    if (!lookup)
        skip();
    lookup = get_proc_address(lookup, v2, "cuGetProcAddress", v2 ? 12000 : 11030, 0);
    int newest = current_device().driver_version;
    for (const entry *e = entries; e < END; e++) {
        uint64_t flags = e->traits & PER_THREAD ? TR_CU_LOOKUP_PER_THREAD_STREAM : 0;
        void *function = get_proc_address(lookup, v2, e->name, e->version, flags);
        check_entry(function, e, large);
        assert_ptr_equal(get_proc_address(lookup, v2, e->name, newest, flags), function);
    }
}

TEST(get_proc_address_as_runtime_11)
{
    check_runtimes_way("cuGetProcAddress", false);
}

TEST(get_proc_address_as_runtimes_12_and_13)
{
    check_runtimes_way("cuGetProcAddress_v2", true);
}

TEST(a_small_copy_goes_to_the_very_entry_that_was_called)
{
    const sim_control *sim = sim_find();
    static char host[BYTES];
    for (const entry *e = entries; e < END; e++) {
        check_entry(linked(e), e, small);
        if (!sim)
            continue;
        sim->reset_counters();
        sim->fail_once(e->symbol, 1, TR_CU_NOT_PERMITTED);
        bool up = e->traits & UP;
        assert_int_equal(
            call(linked(e), e, up ? device : host, up ? host : device, small[e->shape], NULL),
            TR_CU_NOT_PERMITTED);
        assert_int_equal(sim->counters().calls, 1);
    }
}

static tailrace_stream *wrap(void *handle)
{
    tailrace_stream *stream = NULL;
    assert_ok(tailrace_stream_wrap(handle, &stream));
    return stream;
}

/* Downloads behind a kernel that `held` has yet to run, or past it. */
static void check_order(const entry *e, void *given, tailrace_stream *held, gate *shut, bool waits)
{
    char *source = random_bytes(BYTES, 1);
    char *host = calloc(1, BYTES);
    char *expected = calloc(1, BYTES);
    write_device(source);
    gate_shut(shut, held);
    enqueue_step(device, BYTES / sizeof(uint32_t), 7, held);
    if (waits) {
        apply_step(source, BYTES / sizeof(uint32_t), 7);
        gate_open_soon(shut);
    }
    assert_cu(call(linked(e), e, host, device, large[e->shape], given));
    gate_open(shut);
    model(e, expected, source, large[e->shape]);
    assert_same(host, expected, BYTES);
    assert_cu(cuCtxSynchronize());
    free(source);
    free(host);
    free(expected);
}

TEST(stream_0_is_the_default_stream_of_the_variant)
{
    if (!device_stages())
        skip();
    gate *shut = gate_create();
    tailrace_stream *blocking = new_stream(false);
    tailrace_stream *apart = new_stream(true);
    tailrace_stream *per_thread = wrap(TR_CU_STREAM_PER_THREAD);
    for (const entry *e = entries; e < END; e++) {
        if (!(e->traits & DOWN))
            continue;
        check_order(e, NULL, blocking, shut, !(e->traits & PER_THREAD));
        if (e->traits & PER_THREAD)
            check_order(e, NULL, per_thread, shut, true);
        if (e->traits & ASYNC)
            check_order(e, tailrace_stream_handle(apart), apart, shut, true);
    }
    gate_destroy(shut);
    tailrace_stream_destroy(blocking);
    tailrace_stream_destroy(apart);
    tailrace_stream_destroy(per_thread);
}

TEST(a_modest_upload_behind_a_busy_stream_is_the_drivers_to_queue)
{
    if (!device_stages())
        skip();
    char *host = random_bytes(BYTES, 4);
    gate *shut = gate_create();
    gate_shut(shut, NULL);
    assert_cu(cuMemcpyHtoDAsync_v2(address_of(device), host, BYTES, NULL));
    gate_open(shut);
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_STREAM_BUSY), BYTES);
    expect_device(host);
    gate_destroy(shut);
    free(host);
}

TEST(pinned_memory_is_left_to_the_driver_and_stays_asynchronous)
{
    void *pinned;
    assert_cu(cuMemHostAlloc(&pinned, BYTES, 0));
    random_fill(pinned, BYTES, 3);
    gate *shut = gate_create();
    gate_shut(shut, NULL);
    uint64_t before = bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE);
    assert_cu(cuMemcpyHtoDAsync_v2(address_of(device), pinned, BYTES, NULL));
    assert_int_equal(bytes_by_route(TAILRACE_ROUTE_NOT_PAGEABLE) - before, BYTES);
    gate_open(shut);
    expect_device(pinned);
    gate_destroy(shut);
    assert_cu(cuMemFreeHost(pinned));
}

static int set_up(void **state)
{
    (void)state;
    start_cuda();
    set_up_ring();
    device = device_alloc(BYTES);
    return 0;
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linked_symbols),
        cmocka_unit_test(dlsym_with_any_handle),
        cmocka_unit_test(get_proc_address_as_runtime_11),
        cmocka_unit_test(get_proc_address_as_runtimes_12_and_13),
        cmocka_unit_test(a_small_copy_goes_to_the_very_entry_that_was_called),
        cmocka_unit_test(stream_0_is_the_default_stream_of_the_variant),
        cmocka_unit_test(a_modest_upload_behind_a_busy_stream_is_the_drivers_to_queue),
        cmocka_unit_test(pinned_memory_is_left_to_the_driver_and_stays_asynchronous),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
