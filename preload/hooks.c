#include "preload/hooks.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "backend/backend.h"
#include "preload/loader.h"
#include "preload/offer.h"

/* The first driver with per-thread default streams. */
#define PER_THREAD_VERSION 7000

/* clang-format off */

/* X(symbol, its name and version for cuGetProcAddress, whether stream 0 is the per-thread one,
 *   shape, the memory types that it declares for destination and source) */
#define ENTRIES(X) \
    AND_PER_THREAD(X, cuMemcpy, , _ptds, 4000, flat, UNIFIED, UNIFIED) \
    AND_PER_THREAD(X, cuMemcpyHtoD, _v2, _ptds, 3020, flat, DEVICE, HOST) \
    AND_PER_THREAD(X, cuMemcpyDtoH, _v2, _ptds, 3020, flat, HOST, DEVICE) \
    AND_PER_THREAD(X, cuMemcpy2D, _v2, _ptds, 3020, rows, UNIFIED, UNIFIED) \
    AND_PER_THREAD(X, cuMemcpy2DUnaligned, _v2, _ptds, 3020, rows, UNIFIED, UNIFIED) \
    AND_PER_THREAD(X, cuMemcpy3D, _v2, _ptds, 3020, planes, UNIFIED, UNIFIED) \
    AND_PER_THREAD(X, cuMemcpyAsync, , _ptsz, 4000, flat_async, UNIFIED, UNIFIED) \
    AND_PER_THREAD(X, cuMemcpyHtoDAsync, _v2, _ptsz, 3020, flat_async, DEVICE, HOST) \
    AND_PER_THREAD(X, cuMemcpyDtoHAsync, _v2, _ptsz, 3020, flat_async, HOST, DEVICE) \
    AND_PER_THREAD(X, cuMemcpy2DAsync, _v2, _ptsz, 3020, rows_async, UNIFIED, UNIFIED) \
    AND_PER_THREAD(X, cuMemcpy3DAsync, _v2, _ptsz, 3020, planes_async, UNIFIED, UNIFIED) \
    X(cuMemcpyBatchAsync, cuMemcpyBatchAsync, 12080, false, batch, UNIFIED, UNIFIED) \
    X(cuMemcpyBatchAsync_ptsz, cuMemcpyBatchAsync, 12080, true, batch, UNIFIED, UNIFIED) \
    X(cuMemcpyBatchAsync_v2, cuMemcpyBatchAsync, 13000, false, batch_v2, UNIFIED, UNIFIED) \
    X(cuMemcpyBatchAsync_v2_ptsz, cuMemcpyBatchAsync, 13000, true, batch_v2, UNIFIED, UNIFIED) \
    X(cuGetProcAddress, cuGetProcAddress, 11030, false, lookup, UNIFIED, UNIFIED) \
    X(cuGetProcAddress_v2, cuGetProcAddress, 12000, false, lookup_v2, UNIFIED, UNIFIED)

#define AND_PER_THREAD(X, name, revision, suffix, version, ...) \
    X(name##revision, name, version, false, __VA_ARGS__) \
    X(name##revision##suffix, name, PER_THREAD_VERSION, true, __VA_ARGS__)

/* A shape's parameters, and the same as arguments. A host pointer is passed as an address is. */
#define PARAMETERS_flat         tr_cu_address dst, tr_cu_address src, size_t bytes
#define ARGUMENTS_flat          dst, src, bytes
#define PARAMETERS_rows         const tr_cu_copy_2d *copy
#define ARGUMENTS_rows          copy
#define PARAMETERS_planes       const tr_cu_copy_3d *copy
#define ARGUMENTS_planes        copy
#define PARAMETERS_lookup       const char *name, void **function, int version, uint64_t flags
#define ARGUMENTS_lookup        name, function, version, flags
#define PARAMETERS_flat_async   PARAMETERS_flat, void *stream
#define ARGUMENTS_flat_async    ARGUMENTS_flat, stream
#define PARAMETERS_rows_async   PARAMETERS_rows, void *stream
#define ARGUMENTS_rows_async    ARGUMENTS_rows, stream
#define PARAMETERS_planes_async PARAMETERS_planes, void *stream
#define ARGUMENTS_planes_async  ARGUMENTS_planes, stream
#define PARAMETERS_list         void *dsts, void *srcs, size_t *sizes, size_t count, \
                                void *attributes, size_t *firsts, size_t groups
#define ARGUMENTS_list          dsts, srcs, sizes, count, attributes, firsts, groups
#define PARAMETERS_batch        PARAMETERS_list, size_t *failed, void *stream
#define ARGUMENTS_batch         ARGUMENTS_list, failed, stream
#define PARAMETERS_batch_v2     PARAMETERS_list, void *stream
#define ARGUMENTS_batch_v2      ARGUMENTS_list, stream
#define PARAMETERS_lookup_v2    PARAMETERS_lookup, int *status
#define ARGUMENTS_lookup_v2     ARGUMENTS_lookup, status

/* clang-format on */

#define CALL_AS(shape, function, ...) ((tr_cu_result(*)(PARAMETERS_##shape))(function))(__VA_ARGS__)
#define PASS_ON(shape, function) CALL_AS(shape, function, ARGUMENTS_##shape)

/* dlsym and cuGetProcAddress need not give the same address for an entry: each gets a hook. */
#define HOOKS_PER_ENTRY 2

struct tr_entry {
    const char *symbol;
    const char *name;
    int version;
    bool per_thread;
    int dst_type;
    int src_type;
    tr_function *hooks[HOOKS_PER_ENTRY];
    tr_function *exported;
};

enum {
#define INDEX(symbol, ...) INDEX_##symbol,
    ENTRIES(INDEX) ENTRY_COUNT
};

static const tr_entry entries[ENTRY_COUNT];
static _Atomic(tr_function *) hooked[ENTRY_COUNT][HOOKS_PER_ENTRY]; /* each is set once */

const tr_entry *tr_entry_named(const char *symbol)
{
    for (const tr_entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if (strcmp(symbol, entry->symbol) == 0)
            return entry;
    }
    return NULL;
}

void *tr_entry_export(const tr_entry *entry)
{
    return tr_address_of(entry->exported);
}

void *tr_entry_hook(const tr_entry *entry, void *function)
{
    tr_function *wanted = tr_function_at(function);
    for (size_t i = 0; i < HOOKS_PER_ENTRY; i++) {
        tr_function *present = NULL;
        if (atomic_compare_exchange_strong(&hooked[entry - entries][i], &present, wanted) ||
            present == wanted)
            return tr_address_of(entry->hooks[i]);
    }
    return function;
}

/* The shapes of copies. */

static void *stream_of(const tr_entry *entry, void *given)
{
    return !given && entry->per_thread ? TR_STREAM_PER_THREAD : given;
}

static bool offer_flat(const tr_entry *entry, PARAMETERS_flat_async, tr_cu_result *result)
{
    return tr_offer_flat((tr_operand){entry->dst_type, dst}, (tr_operand){entry->src_type, src},
                         bytes, stream_of(entry, stream), result);
}

static tr_cu_result flat(const tr_entry *entry, tr_function *driver, PARAMETERS_flat)
{
    tr_cu_result result;
    return offer_flat(entry, dst, src, bytes, NULL, &result) ? result : PASS_ON(flat, driver);
}

static tr_cu_result flat_async(const tr_entry *entry, tr_function *driver, PARAMETERS_flat_async)
{
    tr_cu_result result;
    return offer_flat(entry, dst, src, bytes, stream, &result) ? result
                                                               : PASS_ON(flat_async, driver);
}

static tr_cu_result rows(const tr_entry *entry, tr_function *driver, PARAMETERS_rows)
{
    tr_cu_result result;
    return tr_offer_2d(copy, stream_of(entry, NULL), &result) ? result : PASS_ON(rows, driver);
}

static tr_cu_result rows_async(const tr_entry *entry, tr_function *driver, PARAMETERS_rows_async)
{
    tr_cu_result result;
    return tr_offer_2d(copy, stream_of(entry, stream), &result) ? result
                                                                : PASS_ON(rows_async, driver);
}

static tr_cu_result planes(const tr_entry *entry, tr_function *driver, PARAMETERS_planes)
{
    tr_cu_result result;
    return tr_offer_3d(copy, stream_of(entry, NULL), &result) ? result : PASS_ON(planes, driver);
}

static tr_cu_result planes_async(const tr_entry *entry, tr_function *driver,
                                 PARAMETERS_planes_async)
{
    tr_cu_result result;
    return tr_offer_3d(copy, stream_of(entry, stream), &result) ? result
                                                                : PASS_ON(planes_async, driver);
}

static tr_cu_result count_if_accepted(tr_cu_result result, const size_t *sizes, size_t count)
{
    if (result == TR_CU_SUCCESS)
        tr_count_batch(sizes, count);
    return result;
}

static tr_cu_result batch(const tr_entry *entry, tr_function *driver, PARAMETERS_batch)
{
    (void)entry;
    return count_if_accepted(PASS_ON(batch, driver), sizes, count);
}

static tr_cu_result batch_v2(const tr_entry *entry, tr_function *driver, PARAMETERS_batch_v2)
{
    (void)entry;
    return count_if_accepted(PASS_ON(batch_v2, driver), sizes, count);
}

/* The shapes of lookups. */

static void *ask_for(const tr_entry *entry, tr_function *driver, bool has_status)
{
    void *function = NULL;
    uint64_t flags =
        entry->per_thread ? TR_CU_LOOKUP_PER_THREAD_STREAM : TR_CU_LOOKUP_LEGACY_STREAM;
    if (has_status)
        CALL_AS(lookup_v2, driver, entry->name, &function, entry->version, flags, NULL);
    else
        CALL_AS(lookup, driver, entry->name, &function, entry->version, flags);
    return function;
}

/* A name can mean functions with different parameters, depending on the version and the flags. So a
 * function is swapped only if the driver gives the same one for the version that our hook is for.
 */
static void swap_if_known(const char *name, void **function, tr_function *driver, bool has_status)
{
    if (!name || !function || !*function)
        return;
    for (const tr_entry *entry = entries; entry < entries + ENTRY_COUNT; entry++) {
        if (strcmp(name, entry->name) == 0 && ask_for(entry, driver, has_status) == *function) {
            *function = tr_entry_hook(entry, *function);
            return;
        }
    }
}

static tr_cu_result lookup(const tr_entry *entry, tr_function *driver, PARAMETERS_lookup)
{
    (void)entry;
    tr_cu_result result = PASS_ON(lookup, driver);
    if (result == TR_CU_SUCCESS)
        swap_if_known(name, function, driver, false);
    return result;
}

static tr_cu_result lookup_v2(const tr_entry *entry, tr_function *driver, PARAMETERS_lookup_v2)
{
    (void)entry;
    tr_cu_result result = PASS_ON(lookup_v2, driver);
    if (result == TR_CU_SUCCESS)
        swap_if_known(name, function, driver, true);
    return result;
}

/* The functions that programs call. */

/* If another interposer comes after us, it gets the call untouched. Its own calls to the driver may
 * then come back here. */
static tr_function *linked_target(const tr_entry *entry)
{
    static _Atomic(tr_function *) targets[ENTRY_COUNT];
    tr_function *target = atomic_load(&targets[entry - entries]);
    if (target)
        return target;

    void *next = tr_loader_next(entry->symbol);
    if (next && next == tr_loader_find_in_driver(entry->symbol))
        next = tr_entry_hook(entry, next);
    dlerror();
    atomic_store(&targets[entry - entries], tr_function_at(next));
    return tr_function_at(next);
}

#define HOOK(symbol, shape, number)                                                                \
    static tr_cu_result hook##number##_##symbol(PARAMETERS_##shape)                                \
    {                                                                                              \
        return shape(&entries[INDEX_##symbol], atomic_load(&hooked[INDEX_##symbol][number]),       \
                     ARGUMENTS_##shape);                                                           \
    }

/* With one @ the version is not the default. glibc binds a linked call to such a symbol if the
 * version is the library's first, but dlsym never finds it, and so answers as it always did. */
#define EXPORT(symbol, shape)                                                                      \
    tr_cu_result tr_linked_##symbol(PARAMETERS_##shape);                                           \
    tr_cu_result tr_linked_##symbol(PARAMETERS_##shape)                                            \
    {                                                                                              \
        tr_function *target = linked_target(&entries[INDEX_##symbol]);                             \
        return target ? PASS_ON(shape, target) : TR_CU_NOT_FOUND;                                  \
    }                                                                                              \
    __asm__(".symver tr_linked_" #symbol ", " #symbol "@TAILRACE_PRELOAD");

#define FUNCTIONS(symbol, name, version, per_thread, shape, ...)                                   \
    HOOK(symbol, shape, 0) HOOK(symbol, shape, 1) EXPORT(symbol, shape)
ENTRIES(FUNCTIONS)

/* clang-format off */
#define ENTRY(symbol, name, version, per_thread, shape, dst_type, src_type) \
    {#symbol, #name, version, per_thread, TR_CU_MEMORY_##dst_type, TR_CU_MEMORY_##src_type, \
     {(tr_function *)hook0_##symbol, (tr_function *)hook1_##symbol}, \
     (tr_function *)tr_linked_##symbol},
static const tr_entry entries[ENTRY_COUNT] = {ENTRIES(ENTRY)};
/* clang-format on */
