/* Public structs from programs that were built against other versions, or that set a wrong size. */
#include "base/sized.h"
#include "support/support.h"

#define INVALID TAILRACE_ERROR_INVALID_ARGUMENT

/* `last` is the struct's last field in the first release that had it. */
#define RELEASED(type, last)                                                                       \
    {                                                                                              \
#type, sizeof(type), offsetof(type, last) + sizeof(((type *)0)->last)                      \
    }

static const struct {
    const char *type;
    size_t size;
    size_t first_end;
} released[] = {
    RELEASED(tailrace_batch_options, user),
    RELEASED(tailrace_buffer_info, reason),
    RELEASED(tailrace_buffer_options, oversubscribe),
    RELEASED(tailrace_comparison, chunk_elements),
    RELEASED(tailrace_event_options, untimed),
    RELEASED(tailrace_file_info, direct_bytes),
    RELEASED(tailrace_frames_options, zero_copy),
    RELEASED(tailrace_frames_stats, latency_max),
    RELEASED(tailrace_job, output_files),
    RELEASED(tailrace_kernel_options, launcher),
    RELEASED(tailrace_launch, argument_bytes),
    RELEASED(tailrace_pipeline_options, device_count),
    RELEASED(tailrace_pipeline_report, seconds),
    RELEASED(tailrace_pool_stats, misses),
    RELEASED(tailrace_route_stats, bytes),
    RELEASED(tailrace_stream_options, non_blocking),
    RELEASED(tailrace_tensor, bytes),
    RELEASED(tailrace_tensors_info, direct_bytes),
};

TEST(every_struct_is_taken_at_its_first_size_and_refused_below_it)
{
    for (size_t i = 0; i < TR_COUNT_OF(released); i++) {
        const char *type = released[i].type;
        const size_t first = tr_round_up(released[i].first_end, sizeof(size_t));
        size_t theirs[512] = {0};
        size_t ours[512] = {0};
        for (; theirs[0] < first; theirs[0]++) {
            assert_fails(tr_sized_read(theirs, type, released[i].size, ours), INVALID, type);
            assert_fails(tr_sized_write(ours, type, released[i].size, theirs), INVALID, type);
        }
        assert_ok(tr_sized_read(theirs, type, released[i].size, ours));
        assert_ok(tr_sized_write(ours, type, released[i].size, theirs));
    }
}

/* As a later version might have it. */
typedef struct grown {
    tailrace_route_stats known;
    size_t added;
} grown;

TEST(a_struct_from_an_older_header_gets_defaults)
{
    grown theirs = {.known.struct_size = sizeof theirs.known, .added = 9};
    grown ours = {.added = 1};
    assert_ok(tr_sized_read(&theirs, "tailrace_route_stats", sizeof ours, &ours));
    assert_int_equal(ours.known.struct_size, sizeof ours);
    assert_int_equal(ours.added, 0);

    ours.known.bytes = 5;
    assert_ok(tr_sized_write(&ours, "tailrace_route_stats", sizeof ours, &theirs));
    assert_int_equal(theirs.known.struct_size, sizeof theirs.known);
    assert_int_equal(theirs.known.bytes, 5);
    assert_int_equal(theirs.added, 9);
}

TEST(a_struct_from_a_newer_header_may_not_ask_for_more)
{
    grown theirs = {.known = {.struct_size = sizeof theirs, .bytes = 5}};
    tailrace_route_stats ours;
    assert_ok(TR_SIZED_READ(tailrace_route_stats, &theirs, &ours));
    assert_int_equal(ours.bytes, 5);
    theirs.added = 1;
    assert_fails(TR_SIZED_READ(tailrace_route_stats, &theirs, &ours), TAILRACE_ERROR_UNSUPPORTED,
                 "lacks");
}

TEST(a_struct_that_never_grew_has_only_its_own_size)
{
    assert_ok(TR_SIZED_CHECK(grown, &(size_t){sizeof(grown)}));
    assert_fails(TR_SIZED_CHECK(grown, &(size_t){sizeof(grown) - 8}), INVALID, "sizeof(grown)");
    assert_fails(TR_SIZED_CHECK(grown, &(size_t){SIZE_MAX}), INVALID, "sizeof(grown)");
}

TEST(a_device_is_described_as_far_as_the_size_says)
{
    tailrace_device_info info = {.struct_size = offsetof(tailrace_device_info, copy_engines),
                                 .copy_engines = 77};
    assert_ok(tailrace_device_describe(0, &info));
    assert_string_equal(info.name, current_device().name);
    assert_int_equal(info.copy_engines, 77);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_struct_is_taken_at_its_first_size_and_refused_below_it),
        cmocka_unit_test(a_struct_from_an_older_header_gets_defaults),
        cmocka_unit_test(a_struct_from_a_newer_header_may_not_ask_for_more),
        cmocka_unit_test(a_struct_that_never_grew_has_only_its_own_size),
        cmocka_unit_test(a_device_is_described_as_far_as_the_size_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
