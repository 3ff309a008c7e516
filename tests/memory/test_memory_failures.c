/* Each driver call of a buffer's life fails in turn: an error or the right bytes, and no leak. */
#include <stdlib.h>

#include "base/error.h"
#include "support/cuda_support.h"

#define WIDTH 1000
#define ROWS 9
#define BYTES ((size_t)WIDTH * ROWS)

static char callers[BYTES];

/* What the driver is made to give: one code ends a call, the other starts its fallbacks. */
static tr_cu_result fault;

static void assert_is_the_fault(tailrace_status status)
{
    if (fault == TR_CU_OUT_OF_MEMORY)
        assert_fails(status, TAILRACE_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY");
    else
        assert_fails(status, TAILRACE_ERROR_DRIVER, "CUDA_ERROR_UNKNOWN");
}

/* A release that failed is made again, as a careful caller would. */
static tailrace_status release(tailrace_buffer *buffer, tailrace_status status)
{
    tr_error_text cause = tr_error_save();
    tailrace_status released = tailrace_buffer_release(buffer);
    return status == TAILRACE_OK ? released : TR_FAIL(status, "%s", cause.text);
}

static tailrace_status use(tailrace_buffer *buffer, tailrace_stream *stream)
{
    char sent[BYTES];
    random_fill(sent, BYTES, 1);
    tailrace_window window = {.pitch = WIDTH};
    TR_TRY(tailrace_buffer_acquire_cpu(buffer, TAILRACE_ACCESS_OVERWRITE, &window.address));
    memcpy(window.address, sent, BYTES);
    TR_TRY(tailrace_buffer_release(buffer));

    TR_TRY(tailrace_buffer_acquire_gpu(buffer, TAILRACE_ACCESS_UPDATE, stream, &window.address));
    TR_TRY(release(
        buffer, tailrace_memset_3d_async(&window, 7, 1, (tailrace_extent){10, ROWS, 1}, stream)));
    for (size_t row = 0; row < ROWS; row++)
        memset(sent + row * WIDTH, 7, 10);

    TR_TRY(tailrace_buffer_acquire_cpu(buffer, TAILRACE_ACCESS_READ, &window.address));
    assert_same(window.address, sent, BYTES);
    return tailrace_buffer_release(buffer);
}

/* One past the last kind stands for registered memory. */
static tailrace_status live(tailrace_memory_kind kind, tailrace_stream *stream)
{
    tailrace_buffer_options options = {
        .struct_size = sizeof options, .bytes = WIDTH, .rows = ROWS, .kind = kind};
    tailrace_buffer *buffer = NULL;
    TR_TRY(tailrace_memory_kind_name(kind) ? tailrace_buffer_create_async(&options, stream, &buffer)
                                           : tailrace_buffer_register(callers, BYTES, &buffer));
    tailrace_status status = use(buffer, stream);

    /* A failure to free cannot be reported, and that memory is lost whatever we do. */
    tr_error_text cause = tr_error_save();
    sim_find()->clear_failures();
    assert_ok(tailrace_buffer_destroy_async(buffer, stream));
    return TR_FAIL(status, "%s", cause.text);
}

static void assert_nothing_held(const sim_counters *before)
{
    for (tailrace_pool pool = 0; pool <= TAILRACE_POOL_DEVICE; pool++)
        assert_ok(tailrace_pool_trim(pool, 0));
    for (tailrace_pool pool = 0; pool <= TAILRACE_POOL_DEVICE; pool++)
        assert_int_equal(pool_stats(pool).charged_bytes + pool_stats(pool).used_bytes, 0);
    sim_counters now = sim_find()->counters();
    assert_int_equal(now.allocations, before->allocations);
    assert_int_equal(now.registrations, before->registrations);
}

static void fail_each_call_in_turn(tailrace_memory_kind kind)
{
    const sim_control *sim = sim_find();
    tailrace_stream *stream = new_stream(true);
    size_t errors = 0;
    for (uint64_t nth = 1, injected = 1; injected > 0; nth++) {
        sim->reset_counters();
        sim_counters before = sim->counters();
        sim->fail_once("*", nth, fault);
        tailrace_status status = live(kind, stream);
        sim->clear_failures();
        injected = sim->counters().injected_failures;

        errors += status != TAILRACE_OK;
        if (status != TAILRACE_OK)
            assert_is_the_fault(status);
        assert_nothing_held(&before);
        /* Only the failed call itself, if it was one that destroys, may leave its object. */
        assert_true(sim->counters().events + sim->counters().streams <=
                    before.events + before.streams + (status == TAILRACE_OK));
    }
    assert_true(errors > 20);
    tailrace_stream_destroy(stream);
}

TEST(each_call_of_each_kind_fails_in_turn)
{
    for (tailrace_memory_kind kind = 0; kind <= TAILRACE_MEMORY_MANAGED + 1; kind++) {
        fault = TR_CU_UNKNOWN;
        fail_each_call_in_turn(kind);
        fault = TR_CU_OUT_OF_MEMORY;
        fail_each_call_in_turn(kind);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_of_each_kind_fails_in_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
