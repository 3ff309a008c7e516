#include "tool/ops/sort_kernel.h"

#include <dlfcn.h>
#include <string.h>

#include <tailrace/stream.h>

#include "backend/backend.h"
#include "base/error.h"
#include "base/size.h"
#include "memory/pool.h"
#include "tool/ops/sort_twin.h"

#define ALIGNMENT 256
#define MIN_KEYS 1024

#define MODULE "libtailrace-sort.so"

static unsigned fraction_bits(char kind, size_t bytes)
{
    if (bytes == 2)
        return kind == TR_SORT_BFLOAT ? 7 : 10;
    return bytes == 4 ? 23 : 52;
}

tailrace_status tr_sort_codec_find(char kind, size_t bytes, bool big_endian, tr_sort_codec *codec)
{
    const bool is_float = kind == 'f' || kind == TR_SORT_BFLOAT;
    const bool is_time = kind == 'm' || kind == 'M';
    const bool is_signed = kind == 'i' || is_float || is_time;
    const bool has_key = bytes == 2 || bytes == 4 || bytes == 8 || (bytes == 1 && !is_float);
    if (!has_key || !(is_signed || kind == 'u' || kind == 'b'))
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED,
                       "only integers, floats of up to 64 bits, booleans and times can be sorted");

    const uint64_t sign = is_signed ? (uint64_t)1 << (8 * bytes - 1) : 0;
    *codec = (tr_sort_codec){
        .bytes = bytes,
        .swapped = bytes > 1 && big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__),
        .positive_flip = sign,
        .negative_flip = is_float ? sign | (sign - 1) : sign,
        .rotation = is_float ? ((uint64_t)1 << fraction_bits(kind, bytes)) - 1 : is_time,
    };
    return TAILRACE_OK;
}

static bool needs_module(void)
{
    const tr_backend *backend;
    return tr_backend_get(&backend) == TAILRACE_OK && !backend->launch_twin;
}

/* The loader finds the module, by the command's RUNPATH. It stays loaded: the CUDA runtime inside
 * it expects to last as long as the process. */
static tailrace_status load_module(tailrace_kernel_options *code, tr_sort_scratch_query **query)
{
    void *module = dlopen(MODULE, RTLD_NOW | RTLD_LOCAL);
    void *launch = module ? dlsym(module, "tr_sort_launch") : NULL;
    void *scratch = launch ? dlsym(module, "tr_sort_scratch") : NULL;
    if (!scratch)
        return TR_FAIL(
            TAILRACE_ERROR_UNSUPPORTED,
            "cannot load the sort's GPU code, which only a build with the CUDA toolkit has (%s): "
            "TAILRACE_BACKEND=host sorts on the CPU",
            dlerror());
    memcpy((void *)&code->launcher, (const void *)&launch, sizeof launch);
    memcpy((void *)query, (const void *)&scratch, sizeof scratch);
    return TAILRACE_OK;
}

static tailrace_status measure_scratch(const tr_sort_kernel *kernel, size_t count, size_t *bytes)
{
    *bytes = tr_sort_twin_scratch();
    if (!kernel->query)
        return TAILRACE_OK;
    tr_scope scope;
    TR_TRY(tr_enter(NULL, &scope));
    const int error = kernel->query(kernel->argument.codec.bytes, count, bytes);
    return tr_leave(&scope, error ? TR_FAIL(TAILRACE_ERROR_DRIVER,
                                            "the sort's GPU code gave CUDA error %d: it may need "
                                            "a newer driver, or the host back end",
                                            error)
                                  : TAILRACE_OK);
}

static size_t side_bytes(const tr_sort_kernel *kernel, size_t count)
{
    return tr_round_up(count * kernel->argument.codec.bytes, ALIGNMENT);
}

/* Finds the most keys, up to `count`, that fit with their spare keys and their scratch. */
static tailrace_status fit(tr_sort_kernel *kernel, size_t count, size_t budget)
{
    size_t too_many = tr_min(count, budget / 2 / kernel->argument.codec.bytes) + 1;
    kernel->capacity = 0;
    for (size_t tried = too_many - 1; tried > kernel->capacity;
         tried = kernel->capacity + (too_many - kernel->capacity) / 2) {
        size_t scratch_bytes;
        TR_TRY(measure_scratch(kernel, tried, &scratch_bytes));
        if (2 * side_bytes(kernel, tried) > tr_minus(budget, scratch_bytes)) {
            too_many = tried;
            continue;
        }
        kernel->capacity = tried;
        kernel->argument.scratch_bytes = scratch_bytes;
    }
    return TAILRACE_OK;
}

/* One block holds the keys, the spare keys and the scratch. The pool rounds its size up. */
static tailrace_status allocate(tr_sort_kernel *kernel, size_t count, size_t budget)
{
    tr_sort_argument *argument = &kernel->argument;
    TR_TRY(fit(kernel, count, tr_pool_size_within(TR_ALLOCATE_DEVICE, budget)));
    if (kernel->capacity < tr_min(count, MIN_KEYS))
        return TR_FAIL(TAILRACE_ERROR_OUT_OF_MEMORY, "%s of device memory is too little to sort in",
                       tr_format_size(budget).text);

    const size_t side = side_bytes(kernel, kernel->capacity);
    kernel->memory_bytes = 2 * side + argument->scratch_bytes;
    const tailrace_buffer_options wanted = {.struct_size = sizeof wanted,
                                            .bytes = kernel->memory_bytes,
                                            .kind = TAILRACE_MEMORY_DEVICE};
    TR_TRY(tailrace_buffer_create(&wanted, &kernel->memory));
    char *start = tailrace_buffer_device_address(kernel->memory);
    argument->keys = start;
    argument->spare = start + side;
    argument->scratch = start + 2 * side;
    return TAILRACE_OK;
}

tailrace_status tr_sort_kernel_open(tr_sort_kernel *kernel, tr_sort_codec codec, size_t count,
                                    size_t budget)
{
    *kernel = (tr_sort_kernel){.argument.codec = codec};
    tailrace_kernel_options code = {
        .struct_size = sizeof code, .twin = tr_sort_twin, .name = "sort"};
    if (needs_module())
        TR_TRY(load_module(&code, &kernel->query));
    TR_TRY(tailrace_kernel_create(&code, &kernel->code));

    /* Other programs may be using some of the device's memory, so try again with less. */
    tailrace_status status = allocate(kernel, count, budget);
    while (status == TAILRACE_ERROR_OUT_OF_MEMORY && kernel->capacity >= 4 * (size_t)MIN_KEYS)
        status = allocate(kernel, count, kernel->memory_bytes / 2);
    return status;
}

void tr_sort_kernel_close(tr_sort_kernel *kernel)
{
    const tr_error_text cause = tr_error_save();
    if (kernel->memory)
        tailrace_stream_wait(NULL);
    tailrace_buffer_destroy(kernel->memory);
    tailrace_kernel_destroy(kernel->code);
    tr_error_restore(&cause);
}

tailrace_status tr_sort_kernel_enqueue(tr_sort_kernel *kernel, tr_sort_step step, size_t count)
{
    tr_sort_argument argument = kernel->argument;
    const bool is_its_own_key = !argument.codec.swapped && !argument.codec.positive_flip;
    if (count == 0 || (step != TR_SORT_ORDER && is_its_own_key))
        return TAILRACE_OK;
    argument.step = step;
    argument.count = count;
    const tailrace_launch launch = {
        .struct_size = sizeof launch, .argument = &argument, .argument_bytes = sizeof argument};
    return tailrace_kernel_launch(kernel->code, &launch, NULL);
}
