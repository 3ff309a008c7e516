#include "tool/bench/kind_race.h"

#include "kernels/builtin.h"
#include "memory/kind.h"
#include "tool/bench/rival.h"
#include "tool/bench/touch.h"
#include "tool/common/cli.h"

#define UNCACHED_READ_BYTES (1 * TR_MIB)

extern const tr_gpu_code tr_touch_code;

typedef struct trial {
    const tr_kind_case *test;
    tailrace_buffer *buffer;
    tailrace_buffer *fresh; /* what TR_TASK_ALLOCATE got */
    tailrace_buffer *sum;   /* on the device */
    uint64_t seed;
    uint64_t cpu_sum;
} trial;

static void write_words(uint64_t *words, uint64_t seed, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        words[i] = tr_touch_word(seed, i);
}

static uint64_t sum_words(const uint64_t *words, size_t count)
{
    uint64_t sums[4] = {0};
    for (size_t i = 0; i < count; i += TR_COUNT_OF(sums)) {
        for (size_t k = 0; k < TR_COUNT_OF(sums); k++)
            sums[k] += words[i + k];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static uint64_t expected_sum(uint64_t seed, size_t bytes)
{
    size_t count = bytes / sizeof(uint64_t);
    return tr_touch_word(seed * count, count / 2 * (count - 1));
}

static void write_twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_touch *touch = launch->argument;
    write_words(touch->words, touch->seed, (size_t)block.x * TR_TOUCH_BLOCK_WORDS,
                TR_TOUCH_BLOCK_WORDS);
}

static void read_twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_touch *touch = launch->argument;
    uint64_t sum =
        sum_words(touch->words + (size_t)block.x * TR_TOUCH_BLOCK_WORDS, TR_TOUCH_BLOCK_WORDS);
    __atomic_fetch_add(touch->sum, sum, __ATOMIC_RELAXED);
}

static tr_builtin reader = TR_BUILTIN(tr_touch_code, "tr_touch_read", read_twin);
static tr_builtin writer = TR_BUILTIN(tr_touch_code, "tr_touch_write", write_twin);

static bool run_kernel(const trial *t, tr_builtin *kernel)
{
    tr_touch touch = {tailrace_buffer_device_address(t->buffer), t->seed,
                      tailrace_buffer_device_address(t->sum)};
    const size_t blocks = t->test->bytes / sizeof(uint64_t) / TR_TOUCH_BLOCK_WORDS;
    return tr_cli_check(NULL, tr_builtin_launch(kernel, TR_BLOCKS(blocks, TR_TOUCH_THREADS, &touch),
                                                NULL)) &&
           tr_cli_check(NULL, tailrace_stream_wait(NULL));
}

static bool prepare_turn(void *context, unsigned task)
{
    trial *t = context;
    const uint64_t zero = 0;
    t->seed += task == TR_TASK_CPU_WRITE || task == TR_TASK_GPU_WRITE;
    return tr_bench_trim_pools() &&
           tr_rival_copy(tailrace_buffer_device_address(t->sum), &zero, sizeof zero) &&
           tr_cli_check(NULL, tailrace_device_wait());
}

static bool run_turn(void *context, unsigned task)
{
    trial *t = context;
    uint64_t *host = tailrace_buffer_host_address(t->buffer);
    switch (task) {
    case TR_TASK_ALLOCATE:
        t->fresh = tr_bench_buffer(t->test->kind, t->test->bytes);
        return t->fresh;
    case TR_TASK_CPU_WRITE:
        write_words(host, t->seed, 0, t->test->bytes / sizeof *host);
        return true;
    case TR_TASK_CPU_READ:
        t->cpu_sum = sum_words(host, t->test->cpu_read_bytes / sizeof *host);
        return true;
    default:
        return run_kernel(t, task == TR_TASK_GPU_READ ? &reader : &writer);
    }
}

/* A write is checked by the read that follows it. */
static bool check_turn(void *context, unsigned task)
{
    trial *t = context;
    uint64_t sum = t->cpu_sum;
    if (task == TR_TASK_ALLOCATE)
        tailrace_buffer_destroy(t->fresh);
    if (task != TR_TASK_CPU_READ && task != TR_TASK_GPU_READ)
        return true;
    if (task == TR_TASK_GPU_READ &&
        !tr_rival_copy(&sum, tailrace_buffer_device_address(t->sum), sizeof sum))
        return false;
    size_t bytes = task == TR_TASK_CPU_READ ? t->test->cpu_read_bytes : t->test->bytes;
    return sum == expected_sum(t->seed, bytes) ||
           TR_CLI_FAIL(NULL, "wrong bytes in %s memory", tailrace_memory_kind_name(t->test->kind));
}

static bool race_tasks(trial *t, tr_kind_case *test)
{
    bool cpu = tailrace_buffer_host_address(t->buffer);
    bool gpu = tailrace_buffer_device_address(t->buffer);
    unsigned tasks = 1U << TR_TASK_ALLOCATE;
    tasks |= cpu ? 1U << TR_TASK_CPU_WRITE | 1U << TR_TASK_CPU_READ : 0;
    tasks |= gpu ? 1U << TR_TASK_GPU_WRITE | 1U << TR_TASK_GPU_READ : 0;
    tr_race race = {t, prepare_turn, run_turn, check_turn, tasks, test->rounds, 1};
    /* Something must be there for the first read, and the pages must exist. */
    return run_turn(t, cpu ? TR_TASK_CPU_WRITE : TR_TASK_GPU_WRITE) &&
           tr_race_run(&race, test->timings);
}

bool tr_kind_race(const tailrace_device_info *device, tr_kind_case *test)
{
    bool uncached = device->backend == TAILRACE_BACKEND_CUDA &&
                    tr_kind_cpu_caching(device, test->kind) == TR_UNCACHED;
    test->cpu_read_bytes = uncached ? UNCACHED_READ_BYTES : test->bytes;

    trial t = {.test = test, .buffer = tr_bench_buffer(test->kind, test->bytes)};
    t.sum = t.buffer ? tr_bench_buffer(TAILRACE_MEMORY_DEVICE, sizeof(uint64_t)) : NULL;
    bool well = t.sum && race_tasks(&t, test);
    tailrace_buffer_destroy(t.sum);
    tailrace_buffer_destroy(t.buffer);
    return well;
}
