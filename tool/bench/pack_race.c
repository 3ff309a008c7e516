#include "tool/bench/pack_race.h"

#include <string.h>
#include <time.h>

#include "base/options.h"
#include "base/team.h"
#include "tool/bench/occupy.h"
#include "tool/bench/rival.h"
#include "tool/common/cli.h"

#define TASK_VALUES (256 * TR_KIB)

/* Long enough for a kernel to have started. */
#define START_NS 1000000

typedef enum data {
    RANDOM,
    BFLOAT16,
    FLOAT32,
    FLOAT64,
    ALL_DATA,
} data;

/* A narrowed array is the start of the array of the narrower type. */
static const struct {
    data source;
    data result;
    bool packing;
} ways[TR_PACK_WAYS] = {
    [TR_PACK_WAY_RANDOM_PACKING] = {RANDOM, RANDOM, true},
    [TR_PACK_WAY_WEIGHTS] = {BFLOAT16, BFLOAT16, false},
    [TR_PACK_WAY_WEIGHTS_PACKING] = {BFLOAT16, BFLOAT16, true},
    [TR_PACK_WAY_PACKED_PINNED] = {BFLOAT16, BFLOAT16, false},
    [TR_PACK_WAY_PACKED_PAGEABLE] = {BFLOAT16, BFLOAT16, false},
    [TR_PACK_WAY_FLOAT32] = {FLOAT32, BFLOAT16, false},
    [TR_PACK_WAY_FLOAT64] = {FLOAT64, FLOAT32, false},
};

typedef struct contest {
    tr_pack_case *test;
    tailrace_device_info info;
    char *arrays[ALL_DATA];
    char *pinned;  /* has the random bytes too */
    char *landing; /* for the check, and the team's copy */
    tailrace_buffer *device;
    tailrace_packed *packed[TR_PACK_WAYS];
    tailrace_stream *beside;
} contest;

/* The sum of four uniform numbers is close to a bell curve. */
static float weight(size_t index)
{
    uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 32) * 0xd1342543de82ef95U;
    bits ^= bits >> 29;
    const uint64_t sum =
        (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((float)sum - 131070.5F) * (0.02F / 37837);
}

static void fill_weights(void *context, size_t task)
{
    const contest *c = context;
    const size_t bytes = c->test->bytes;
    for (size_t i = task * TASK_VALUES; i < (task + 1) * TASK_VALUES; i++) {
        const float value = weight(i);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        ((uint16_t *)c->arrays[BFLOAT16])[i] = (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
        if (c->arrays[FLOAT32] && i < bytes / sizeof(float))
            ((float *)c->arrays[FLOAT32])[i] = value;
        if (c->arrays[FLOAT64] && i < bytes / sizeof(double))
            ((double *)c->arrays[FLOAT64])[i] = value;
    }
}

static size_t result_bytes(const contest *c, unsigned way)
{
    return c->test->bytes / (ways[way].source == ways[way].result ? 1 : 2);
}

static bool prepare_turn(void *context, unsigned way)
{
    const contest *c = context;
    /* The option is changed in place, so that both of its values race in one process. */
    ((tr_options *)tr_options_get())->pack = ways[way].packing;
    const tailrace_window all = {.buffer = c->device};
    if (!tr_cli_check(NULL,
                      tailrace_memset_3d(&all, 0, 1, (tailrace_extent){c->test->bytes, 1, 1})) ||
        !tr_cli_check(NULL, tailrace_device_wait()))
        return false;
    if (!c->test->gpu_is_full)
        return true;
    const uint32_t *words = tailrace_buffer_device_address(c->device);
    const tr_occupy occupy = {words + c->test->bytes / sizeof *words - 1, NULL};
    const bool well =
        tr_cli_check(NULL, tr_occupy_enqueue(&occupy, c->info.multiprocessors, c->beside));
    nanosleep(&(struct timespec){.tv_nsec = START_NS}, NULL);
    return well;
}

static tailrace_status send(const contest *c, unsigned way, void *device)
{
    const char *src = c->arrays[ways[way].source];
    const size_t bytes = c->test->bytes;
    if (c->packed[way])
        return tailrace_unpack(device, c->packed[way], NULL);
    if (ways[way].source == ways[way].result)
        return tailrace_memcpy(way == TR_PACK_WAY_TEAM ? c->landing : device, src, bytes);
    const bool wide = way == TR_PACK_WAY_FLOAT64;
    const tailrace_convert_range range = {
        sizeof range,
        device,
        src,
        .dst_dtype = wide ? TAILRACE_DTYPE_FLOAT32 : TAILRACE_DTYPE_BFLOAT16,
        .src_dtype = wide ? TAILRACE_DTYPE_FLOAT64 : TAILRACE_DTYPE_FLOAT32,
        .dimensions = 1,
        .shape = &(size_t){bytes / (wide ? sizeof(double) : sizeof(float))}};
    return tailrace_memcpy_convert(&range, 1, NULL);
}

static bool run_turn(void *context, unsigned way)
{
    const contest *c = context;
    void *device = tailrace_buffer_device_address(c->device);
    return (way == TR_PACK_WAY_PINNED ? tr_rival_copy(device, c->pinned, c->test->bytes)
                                      : tr_cli_check(NULL, send(c, way, device))) &&
           tr_cli_check(NULL, tailrace_stream_wait(NULL));
}

static bool check_turn(void *context, unsigned way)
{
    const contest *c = context;
    const size_t bytes = result_bytes(c, way);
    if (way != TR_PACK_WAY_TEAM &&
        !tr_rival_copy(c->landing, tailrace_buffer_device_address(c->device), bytes))
        return false;
    return tr_bench_equal(c->landing, c->arrays[ways[way].result], bytes) ||
           TR_CLI_FAIL(NULL, "wrong bytes after way %u (%s)", way, c->test->condition);
}

static bool allocate(tailrace_memory_kind kind, size_t bytes, char **memory)
{
    *memory = tailrace_buffer_host_address(tr_bench_buffer(kind, bytes));
    return *memory;
}

static bool takes_part(const contest *c, tr_pack_way way)
{
    return c->test->ways >> way & 1;
}

static bool pack(contest *c, tr_pack_way way, tailrace_memory_kind kind)
{
    if (!takes_part(c, way))
        return true;
    const tailrace_pack_options options = {sizeof options, c->arrays[BFLOAT16], c->test->bytes,
                                           TAILRACE_DTYPE_BFLOAT16, kind};
    tailrace_packed_info info = {.struct_size = sizeof info};
    const bool well = tr_cli_check(NULL, tailrace_pack(&options, &c->packed[way])) &&
                      tr_cli_check(NULL, tailrace_packed_describe(c->packed[way], &info));
    c->test->stored_bytes = info.stored_bytes;
    return well;
}

static bool make_arrays(contest *c)
{
    const size_t bytes = c->test->bytes;
    const data count = takes_part(c, TR_PACK_WAY_FLOAT64) ? ALL_DATA : FLOAT32;
    for (data each = RANDOM; each < count; each++) {
        if (!allocate(TAILRACE_MEMORY_PAGEABLE, bytes, &c->arrays[each]))
            return false;
    }
    if (!allocate(TAILRACE_MEMORY_PINNED, bytes, &c->pinned) ||
        !allocate(TAILRACE_MEMORY_PINNED, bytes, &c->landing))
        return false;
    tr_bench_fill_random(c->arrays[RANDOM], bytes, 1, TR_MAX_THREADS);
    tr_bench_fill_random(c->pinned, bytes, 1, TR_MAX_THREADS);
    tr_team_run(fill_weights, c, bytes / sizeof(uint16_t) / TASK_VALUES, TR_MAX_THREADS);
    return pack(c, TR_PACK_WAY_PACKED_PINNED, TAILRACE_MEMORY_PINNED) &&
           pack(c, TR_PACK_WAY_PACKED_PAGEABLE, TAILRACE_MEMORY_PAGEABLE);
}

bool tr_pack_race(void *pack_case)
{
    static contest c; /* its memory is never freed */
    c.test = pack_case;
    const tailrace_stream_options apart = {.struct_size = sizeof apart, .non_blocking = true};
    if (!tr_rival_start(&c.info) || !make_arrays(&c) ||
        !tr_cli_check(NULL, tailrace_stream_create(&apart, &c.beside)))
        return false;
    c.device = tr_bench_buffer(TAILRACE_MEMORY_DEVICE, c.test->bytes);

    /* An untimed copy sets the ring up and loads the kernel, which would wait for a full GPU. */
    ((tr_options *)tr_options_get())->pack = true;
    if (!c.device || !tr_cli_check(NULL, send(&c, TR_PACK_WAY_WEIGHTS,
                                              tailrace_buffer_device_address(c.device))))
        return false;
    const tr_race race = {&c, prepare_turn, run_turn, check_turn, c.test->ways, c.test->rounds, 1};
    return tr_race_run(&race, c.test->timings);
}
