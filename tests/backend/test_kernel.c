#include <stdatomic.h>

#include "backend/backend.h"
#include "support/kernels.h"

static bool runs_twins(void)
{
    const tr_backend *backend = NULL;
    assert_ok(tr_backend_get(&backend));
    return backend->launch_twin != NULL;
}

static tailrace_kernel *new_kernel(tailrace_kernel_options options)
{
    tailrace_kernel *kernel = NULL;
    options.struct_size = sizeof options;
    assert_ok(tailrace_kernel_create(&options, &kernel));
    return kernel;
}

static atomic_int visits[7][5][301];

static void visit(const tailrace_launch *launch, tailrace_dim3 block)
{
    atomic_fetch_add(&visits[block.z][block.y][block.x], *(const int *)launch->argument);
}

TEST(a_twin_runs_once_for_each_block_with_its_own_copy_of_the_argument)
{
    if (!runs_twins())
        skip();
    gate *held = gate_create();
    tailrace_kernel *kernel = new_kernel((tailrace_kernel_options){.twin = visit});
    int weight = 3;
    tailrace_launch launch = {.struct_size = sizeof launch,
                              .grid = {301, 5, 7},
                              .argument = &weight,
                              .argument_bytes = sizeof weight};
    gate_shut(held, NULL);
    assert_ok(tailrace_kernel_launch(kernel, &launch, NULL));
    weight = 100;
    gate_open(held);
    gate_destroy(held);
    for (size_t i = 0; i < sizeof visits / sizeof(atomic_int); i++)
        assert_int_equal(atomic_load(&visits[i / 301 / 5][i / 301 % 5][i % 301]), 3);
    tailrace_kernel_destroy(kernel);
}

TEST(a_kernel_works_in_place_on_mapped_memory)
{
    uint32_t expected[1000];
    tailrace_buffer *buffer = new_buffer(TAILRACE_MEMORY_MAPPED, sizeof expected);
    random_fill(expected, sizeof expected, 1);
    memcpy(tailrace_buffer_host_address(buffer), expected, sizeof expected);
    enqueue_step(tailrace_buffer_device_address(buffer), TR_COUNT_OF(expected), 9, NULL);
    apply_step(expected, TR_COUNT_OF(expected), 9);
    assert_ok(tailrace_stream_wait(NULL));
    assert_same(tailrace_buffer_host_address(buffer), expected, sizeof expected);
    tailrace_buffer_destroy(buffer);
}

static void *launched_on;

static int note_stream(const tailrace_launch *launch, void *stream)
{
    launched_on = stream;
    return launch->grid.x == 1 && launch->block.z == 1 ? 0 : 9;
}

TEST(a_launcher_gets_the_cuda_stream_and_its_error_comes_back)
{
    if (runs_twins())
        skip();
    tailrace_kernel *kernel = new_kernel((tailrace_kernel_options){.launcher = note_stream});
    tailrace_stream *stream = new_stream(false);
    tailrace_launch launch = {.struct_size = sizeof launch};
    assert_ok(tailrace_kernel_launch(kernel, &launch, stream));
    assert_ptr_equal(launched_on, tailrace_stream_handle(stream));
    launch.grid.x = 2;
    assert_fails(tailrace_kernel_launch(kernel, &launch, NULL), TAILRACE_ERROR_DRIVER, "error 9");
    assert_ptr_equal(launched_on, TR_STREAM_LEGACY);
    tailrace_stream_destroy(stream);
    tailrace_kernel_destroy(kernel);
}

TEST(a_kernel_without_code_for_the_back_end_says_so)
{
    tailrace_kernel *kernel =
        new_kernel(runs_twins() ? (tailrace_kernel_options){.launcher = note_stream, .name = "half"}
                                : (tailrace_kernel_options){.twin = visit, .name = "half"});
    assert_fails(tailrace_kernel_launch(
                     kernel, &(tailrace_launch){.struct_size = sizeof(tailrace_launch)}, NULL),
                 TAILRACE_ERROR_UNSUPPORTED, "kernel half");
    tailrace_kernel_destroy(kernel);
}

TEST(ptx_that_the_driver_cannot_take_is_refused_with_the_kernels_name)
{
    if (runs_twins())
        skip();
    tailrace_kernel *kernel = new_kernel((tailrace_kernel_options){
        .twin = visit,
        .image = ".version 99.0\n.target sm_50\n.address_size 64\n.entry future() { ret; }\n",
        .name = "future"});
    assert_fails(tailrace_kernel_launch(
                     kernel, &(tailrace_launch){.struct_size = sizeof(tailrace_launch)}, NULL),
                 TAILRACE_ERROR_UNSUPPORTED, "cannot load kernel future");
    tailrace_kernel_destroy(kernel);
}

TEST(launches_past_cudas_limits_are_refused_everywhere)
{
    static const struct {
        tailrace_launch launch;
        const char *words;
    } cases[] = {
        {{.grid.x = 1U << 31}, "grid"},
        {{.grid.y = 65536}, "grid"},
        {{.block = {32, 32, 2}}, "1024 threads"},
        {{.block = {1U << 16, 1U << 16, 1}}, "1024 threads"},
        {{.block.z = 65}, "64 in z"},
        {{.argument = "", .argument_bytes = 4097}, "4096"},
        {{.shared_bytes = 49153}, "shared memory"},
        {{.argument_bytes = 8}, "NULL"},
    };
    tailrace_kernel *kernel = new_kernel((tailrace_kernel_options){.twin = visit});
    for (size_t i = 0; i < TR_COUNT_OF(cases); i++) {
        tailrace_launch launch = cases[i].launch;
        launch.struct_size = sizeof launch;
        assert_fails(tailrace_kernel_launch(kernel, &launch, NULL), TAILRACE_ERROR_INVALID_ARGUMENT,
                     cases[i].words);
    }
    tailrace_kernel_destroy(kernel);
}

int main(void)
{
    use_a_team();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_twin_runs_once_for_each_block_with_its_own_copy_of_the_argument),
        cmocka_unit_test(a_kernel_works_in_place_on_mapped_memory),
        cmocka_unit_test(a_launcher_gets_the_cuda_stream_and_its_error_comes_back),
        cmocka_unit_test(a_kernel_without_code_for_the_back_end_says_so),
        cmocka_unit_test(ptx_that_the_driver_cannot_take_is_refused_with_the_kernels_name),
        cmocka_unit_test(launches_past_cudas_limits_are_refused_everywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
