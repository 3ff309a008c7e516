/* Streamed weights on a driver. A copy out of each range stands in for the kernels that read it. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory/budget.h"
#include "support/cuda_support.h"
#include "support/files.h"
#include "support/kernels.h"
#include "support/weights.h"

#define GROUPS ((size_t)8)
#define RANGES 3
#define LARGE (320 * TR_KIB)
#define SMALL ((size_t)1008)
#define GROUP_BYTES (LARGE + SMALL)
#define SLOT_BYTES (LARGE + TR_KIB)
#define ALL_BYTES (GROUPS * GROUP_BYTES)
#define STEPS ((size_t)24)

typedef enum place {
    IN_MEMORY,
    IN_PINNED_MEMORY,
    IN_FILE,
    IN_SHARED_MAPPING,
    IN_PRIVATE_MAPPING,
    IN_WRITTEN_MAPPING,
    PLACES
} place;

/* Each group has a large range, an empty one and a small one. */
typedef struct model {
    char *bytes;
    tailrace_file *file;
    char *mapping;
    tailrace_buffer *pinned;
    tailrace_weight_range ranges[GROUPS][RANGES];
    tailrace_weight_group groups[GROUPS];
    tailrace_weights_options options;
    tailrace_weights *weights;

    tailrace_stream *streams[2];
    tailrace_buffer *seen; /* has room for a group at each step */
    size_t used[STEPS];
    size_t steps;
} model;

static const char *place_bytes(model *m, place where)
{
    write_file("weights", m->bytes, ALL_BYTES);
    if (where == IN_MEMORY)
        return m->bytes;
    if (where == IN_PINNED_MEMORY) {
        m->pinned = new_buffer(TAILRACE_MEMORY_PINNED, ALL_BYTES);
        return memcpy(address_in(m->pinned), m->bytes, ALL_BYTES);
    }
    if (where == IN_FILE) {
        m->file = open_file("weights");
        return NULL;
    }
    const int fd = open("weights", O_RDONLY | O_CLOEXEC);
    m->mapping = where == IN_SHARED_MAPPING
                     ? mmap(NULL, ALL_BYTES, PROT_READ, MAP_SHARED, fd, 0)
                     : mmap(NULL, ALL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    assert_true(m->mapping != MAP_FAILED);
    close(fd);
    for (size_t i = 0; where == IN_WRITTEN_MAPPING && i < GROUPS; i++)
        m->mapping[i * GROUP_BYTES] = ++m->bytes[i * GROUP_BYTES];
    return m->mapping;
}

static void describe_model(model *m, place where, size_t slots_worth)
{
    *m = (model){
        weight_bytes(ALL_BYTES, TAILRACE_DTYPE_BFLOAT16, where),
        .options = {sizeof m->options, m->groups, GROUPS, .device_bytes = slots_worth * SLOT_BYTES},
        .streams = {new_stream(true), new_stream(true)},
        .seen = new_buffer(TAILRACE_MEMORY_DEVICE, STEPS * GROUP_BYTES)};
    const char *start = place_bytes(m, where);
    for (size_t i = 0, at = 0; i < GROUPS; i++) {
        m->groups[i] = (tailrace_weight_group){m->ranges[i], RANGES};
        for (size_t j = 0; j < RANGES; at += m->ranges[i][j++].bytes)
            m->ranges[i][j] =
                (tailrace_weight_range){start ? start + at : NULL, (size_t[]){LARGE, 0, SMALL}[j],
                                        m->file, at, TAILRACE_DTYPE_BFLOAT16};
    }
}

static tailrace_weights_info info_of(const model *m)
{
    tailrace_weights_info info = {.struct_size = sizeof info};
    assert_ok(tailrace_weights_describe(m->weights, &info));
    return info;
}

/* With three slots and no resident group, also on a GPU that could use them in place. */
static void stream_all(model *m, place where, bool pinned)
{
    describe_model(m, where, 3);
    m->options.pinned_bytes = pinned && !current_device().integrated ? 0 : 1;
    assert_ok(tailrace_weights_create(&m->options, &m->weights));
}

static void end_model(model *m)
{
    tailrace_weights_destroy(m->weights);
    tailrace_buffer_destroy(m->seen);
    tailrace_stream_destroy(m->streams[0]);
    tailrace_stream_destroy(m->streams[1]);
    tailrace_buffer_destroy(m->pinned);
    tailrace_file_close(m->file);
    if (m->mapping)
        munmap(m->mapping, ALL_BYTES);
    free(m->bytes);
}

static void look(model *m, size_t group, void *const *addresses, tailrace_stream *stream)
{
    char *seen = address_in(m->seen) + m->steps * GROUP_BYTES;
    assert_ok(tailrace_memcpy_async(seen, addresses[0], LARGE, stream));
    assert_ok(tailrace_memcpy_async(seen + LARGE, addresses[2], SMALL, stream));
    m->used[m->steps++] = group;
}

static void use(model *m, size_t group, tailrace_stream *stream)
{
    void *addresses[RANGES];
    assert_ok(tailrace_weights_acquire(m->weights, group, stream, addresses));
    look(m, group, addresses, stream);
    assert_ok(tailrace_weights_release(m->weights, group, stream));
}

static void check_seen(model *m)
{
    assert_ok(tailrace_stream_wait(m->streams[0]));
    assert_ok(tailrace_stream_wait(m->streams[1]));
    static char seen[STEPS][GROUP_BYTES];
    assert_cu(cuMemcpyDtoH_v2(seen, address_of(address_in(m->seen)), m->steps * GROUP_BYTES));
    for (size_t i = 0; i < m->steps; i++)
        assert_same(seen[i], m->bytes + m->used[i] * GROUP_BYTES, GROUP_BYTES);
    m->steps = 0;
}

static void run_pass(model *m)
{
    for (size_t i = 0; i < GROUPS; i++)
        use(m, i, m->streams[0]);
    check_seen(m);
}

TEST(any_order_on_any_streams_gives_the_right_bytes)
{
    const sim_control *sim = sim_find();
    uint64_t seed = 1;
    for (size_t round = 0; round < 6 * (size_t)PLACES; round++) {
        model m;
        if (sim)
            sim->reseed(round);
        describe_model(&m, round % PLACES, 1 + random_next(&seed) % 5);
        m.options.pinned_bytes = (size_t[]){0, 3 * SLOT_BYTES, 1}[round / PLACES % 3];
        m.options.pack = round / PLACES >= 3;
        assert_ok(tailrace_weights_create(&m.options, &m.weights));
        assert_true(info_of(&m).device_bytes <= m.options.device_bytes);
        for (size_t group = 0; m.steps < STEPS; group += random_next(&seed) % 3 ? 1 : seed % GROUPS)
            use(&m, group % GROUPS, m.streams[random_next(&seed) % 2]);
        check_seen(&m);

        for (size_t group = 0; group < GROUPS; group++) {
            static char copy[LARGE];
            assert_ok(tailrace_weights_read(m.weights, group, 0, copy, NULL));
            assert_ok(tailrace_stream_wait(NULL));
            assert_same(copy, m.bytes + group * GROUP_BYTES, LARGE);
        }
        end_model(&m);
    }
}

TEST(memory_is_pinned_where_it_is_but_a_private_mapping_never)
{
    const tailrace_device_info device = current_device();
    int read_only = 0; /* an old driver does not know the attribute */
    cuDeviceGetAttribute(&read_only, TR_CU_DEVICE_REGISTERS_READ_ONLY, 0);
    const bool pins_at[PLACES] = {
        [IN_MEMORY] = device.registers_memory,
        [IN_PINNED_MEMORY] = true,
        [IN_FILE] = read_only || device.host_page_tables,
        [IN_SHARED_MAPPING] = read_only || device.host_page_tables,
        [IN_PRIVATE_MAPPING] = read_only || device.host_page_tables,
    };
    for (place where = 0; where < PLACES; where++) {
        model m;
        describe_model(&m, where, 3);
        const size_t pinned_before = tr_budget_pinned_used();
        assert_ok(tailrace_weights_create(&m.options, &m.weights));
        const tailrace_holding holding = info_of(&m).holdings[0];
        if (!pins_at[where])
            assert_int_equal(holding, m.file ? TAILRACE_HOLDING_FILE : TAILRACE_HOLDING_STAGED);
        else if (device.integrated && device.registers_memory)
            assert_true(holding == TAILRACE_HOLDING_IN_PLACE && info_of(&m).device_bytes == 0);
        else
            assert_int_equal(holding, TAILRACE_HOLDING_PINNED);

        tailrace_buffer *wrapped;
        if (where >= IN_PRIVATE_MAPPING) {
            assert_ok(tailrace_buffer_wrap(m.mapping, 1, &wrapped));
            assert_int_equal(describe(wrapped).kind, TAILRACE_MEMORY_PAGEABLE);
            tailrace_buffer_destroy(wrapped);
        }
        run_pass(&m);
        end_model(&m);
        assert_int_equal(tr_budget_pinned_used(), pinned_before);
    }
}

TEST(a_steady_state_foresees_all_and_allocates_nothing)
{
    const sim_control *sim = sim_find();
    for (int pinned = 0; pinned < 2; pinned++) {
        model m;
        stream_all(&m, IN_MEMORY, pinned);
        uint64_t misses = 0;
        for (int pass = 0; pass < 5; pass++) {
            if (pass == 2 && sim)
                sim->reset_counters();
            misses = pass == 2 ? info_of(&m).misses : misses;
            for (size_t i = GROUPS; i-- > 0;)
                use(&m, i, m.streams[0]);
            check_seen(&m);
        }
        const tailrace_weights_info info = info_of(&m);
        assert_true(misses > 0 && info.misses == misses && info.timed_bytes > 0);
        if (sim)
            assert_int_equal(sim->calls("cuMemAlloc") + sim->calls("cuMemHostRegister") +
                                 sim->calls("cuMemHostAlloc") + sim->counters().device_waits,
                             0);
        end_model(&m);
    }
}

TEST(a_slot_waits_for_each_stream_that_read_it)
{
    gate *slow = gate_create();
    model m;
    stream_all(&m, IN_MEMORY, true);
    void *addresses[RANGES];
    assert_ok(tailrace_weights_acquire(m.weights, 0, m.streams[0], addresses));
    assert_ok(tailrace_weights_acquire(m.weights, 0, m.streams[1], addresses));
    gate_shut(slow, m.streams[1]);
    gate_open_soon(slow);
    look(&m, 0, addresses, m.streams[1]);
    assert_ok(tailrace_weights_release(m.weights, 0, m.streams[1]));
    assert_ok(tailrace_weights_release(m.weights, 0, m.streams[0]));
    run_pass(&m);
    end_model(&m);
    gate_destroy(slow);
}

TEST(misuse_is_refused_and_changes_nothing)
{
    const tailrace_status invalid = TAILRACE_ERROR_INVALID_ARGUMENT;
    model m;
    stream_all(&m, IN_FILE, false);
    void *addresses[RANGES];
    assert_fails(tailrace_weights_acquire(m.weights, GROUPS, NULL, addresses), invalid, "no group");
    assert_fails(tailrace_weights_release(m.weights, 0, NULL), invalid, "not held");
    assert_fails(tailrace_weights_read(m.weights, 0, RANGES, m.bytes, NULL), invalid, "no range");
    for (size_t i = 0; i < 3; i++)
        assert_ok(tailrace_weights_acquire(m.weights, i, NULL, addresses));
    assert_fails(tailrace_weights_acquire(m.weights, 3, NULL, addresses),
                 TAILRACE_ERROR_OUT_OF_MEMORY, "no slot");
    for (size_t i = 0; i < 3; i++)
        assert_ok(tailrace_weights_release(m.weights, i, NULL));

    void *graph = NULL;
    void *stream = tailrace_stream_handle(m.streams[0]);
    assert_cu(cuStreamBeginCapture_v2(stream, TR_CU_CAPTURE_MODE_GLOBAL));
    assert_fails(tailrace_weights_acquire(m.weights, 3, stream, addresses),
                 TAILRACE_ERROR_UNSUPPORTED, "graph");
    assert_cu(cuStreamEndCapture(stream, &graph));
    run_pass(&m);

    tailrace_weights *other;
    m.options.device_bytes = SLOT_BYTES - 1;
    assert_fails(tailrace_weights_create(&m.options, &other), TAILRACE_ERROR_OUT_OF_MEMORY,
                 "(328704 bytes)");
    m.ranges[2][0].offset = ALL_BYTES;
    assert_fails(tailrace_weights_create(&m.options, &other), TAILRACE_ERROR_BAD_FILE,
                 "range 0 of group 2");
    m.ranges[2][0] = (tailrace_weight_range){.address = address_in(m.seen), .bytes = 1};
    assert_fails(tailrace_weights_create(&m.options, &other), invalid, "not in host memory");
    end_model(&m);
}

TEST(a_file_that_changes_is_an_error)
{
    for (int pinned = 0; pinned < 2; pinned++) {
        model m;
        stream_all(&m, IN_FILE, pinned);
        run_pass(&m);
        assert_int_equal(truncate("weights", 2 * ALL_BYTES), 0);
        void *addresses[RANGES];
        assert_fails(tailrace_weights_acquire(m.weights, 0, NULL, addresses),
                     TAILRACE_ERROR_BAD_FILE, "weights has changed");
        end_model(&m);
    }
}

TEST(a_refused_pin_and_a_failed_copy_are_survived)
{
    const sim_control *sim = sim_find();
    if (!sim) {
        skip();
        return;
    }
    model m;
    describe_model(&m, IN_FILE, 3);
    sim->refuse_pins_above(TR_KIB);
    assert_ok(tailrace_weights_create(&m.options, &m.weights));
    sim->clear_failures();
    assert_int_equal(info_of(&m).holdings[0], TAILRACE_HOLDING_FILE);
    run_pass(&m);
    end_model(&m);

    for (int pinned = 0; pinned < 2; pinned++) {
        stream_all(&m, IN_MEMORY, pinned);
        void *addresses[RANGES];
        sim->fail_always("cuMemcpyAsync", 1, TR_CU_OUT_OF_MEMORY);
        assert_int_not_equal(tailrace_weights_acquire(m.weights, 5, NULL, addresses), TAILRACE_OK);
        sim->clear_failures();
        run_pass(&m);
        end_model(&m);
    }
}

TEST(destroying_gives_everything_back_even_in_mid_pass)
{
    const sim_control *sim = sim_find();
    if (!sim) {
        skip();
        return;
    }
    for (int pack = 0; pack < 2; pack++) {
        model m;
        describe_model(&m, IN_PRIVATE_MAPPING, 4);
        m.options.pack = pack;
        assert_ok(tailrace_pool_trim(TAILRACE_POOL_PINNED, 0));
        const sim_counters before = sim->counters();
        assert_ok(tailrace_weights_create(&m.options, &m.weights));
        assert_ok(tailrace_weights_acquire(m.weights, 0, NULL, (void *[RANGES]){0}));
        tailrace_weights_destroy(m.weights);
        m.weights = NULL;
        const sim_counters after = sim->counters();
        assert_true(after.pinned_bytes <= before.pinned_bytes);
        assert_true(after.device_bytes <= before.device_bytes);
        assert_true(pack || (after.events == before.events && after.streams == before.streams));
        end_model(&m);
    }
}

int main(void)
{
    use_a_team();
    enter_scratch_folder();
    start_cuda();
    warm_up_ring();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_order_on_any_streams_gives_the_right_bytes),
        cmocka_unit_test(memory_is_pinned_where_it_is_but_a_private_mapping_never),
        cmocka_unit_test(a_steady_state_foresees_all_and_allocates_nothing),
        cmocka_unit_test(a_slot_waits_for_each_stream_that_read_it),
        cmocka_unit_test(misuse_is_refused_and_changes_nothing),
        cmocka_unit_test(a_file_that_changes_is_an_error),
        cmocka_unit_test(a_refused_pin_and_a_failed_copy_are_survived),
        cmocka_unit_test(destroying_gives_everything_back_even_in_mid_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
