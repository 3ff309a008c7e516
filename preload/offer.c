#include "preload/offer.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend/cuda/driver.h"
#include "base/error.h"
#include "base/log.h"
#include "base/options.h"
#include "copy/copy.h"
#include "engine/plan.h"
#include "engine/route.h"
#include "preload/loader.h"
#include "preload/tally.h"

/* The least that any GPU reports as its largest pitch. */
#define MAX_PITCH INT32_MAX

/* The engine's first copy takes about 30 KiB of stack more than the driver's. */
#define STACK_NEEDED (64 * TR_KIB)

/* Set at the first copy. */
static tr_tally *tally;
static bool switched_off;

static void complain(const char *consequence)
{
    tr_error_text cause = tr_error_save(); /* the log may be the first to read the options */
    tr_log(TR_LOG_OFF, "%s%s", cause.text, consequence);
}

static void read_environment(void)
{
    int programs_errno = errno;
    const char *path = secure_getenv(TR_TALLY_VARIABLE);
    tally = path ? tr_tally_join(path) : NULL;

    if (tr_options_check_spelling() != TAILRACE_OK)
        complain("");
    switched_off = tr_options_check() != TAILRACE_OK;
    if (switched_off)
        complain("; the driver makes every copy");
    switched_off |= tr_options_get()->backend == TAILRACE_BACKEND_HOST;
    errno = programs_errno;
}

static void start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
}

static void count(unsigned outcome, size_t bytes)
{
    if (tally)
        tr_tally_add(tally, outcome, tr_route_is_ours((tailrace_route)outcome), 1, bytes);
}

static bool pass_on(unsigned outcome, size_t bytes)
{
    count(outcome, bytes);
    return false;
}

/* Without a live context the driver refuses a copy, and the program must get that error. The engine
 * would start CUDA, or pick or revive a context. */
static bool has_live_context(void)
{
    typedef tr_cu_result query(void *stream, int *state);
    static _Atomic(void *) known;
    void *address = atomic_load(&known);
    if (!address) {
        address = tr_loader_next("cuStreamIsCapturing");
        atomic_store(&known, address);
    }
    int state;
    tr_cu_result result = TR_CU_NOT_FOUND;
    if (address) /* any call about a default stream needs one; this one is harmless at all times */
        result = ((query *)tr_function_at(address))(NULL, &state);
    return result == TR_CU_SUCCESS || result == TR_CU_STREAM_CAPTURE_IMPLICIT;
}

/* NULL, with the cause named once, if the engine cannot run on this driver. */
static const tr_backend *start_engine(void)
{
    static atomic_bool named;
    const tr_backend *backend = NULL;
    tailrace_status status = tr_backend_get(&backend);
    if (status == TAILRACE_OK && backend->id != TAILRACE_BACKEND_CUDA)
        status = TR_FAIL(TAILRACE_ERROR_NO_DEVICE, "%s", tr_backend_host_reason());
    if (status != TAILRACE_OK && status != TAILRACE_ERROR_FORKED && !atomic_exchange(&named, true))
        complain("; the driver makes every copy");
    return status == TAILRACE_OK ? backend : NULL;
}

/* This futex call wakes and moves no waiter. It only makes the kernel read the word, and so gives
 * an error where the CPU would fault. */
static bool is_readable(const char *address)
{
    uintptr_t word = (uintptr_t)address - (uintptr_t)address % sizeof(uint32_t);
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, word, 0) >= 0 ||
           errno != EFAULT;
}

/* Memory that the driver does not know may be pageable, or addresses with nothing behind them. */
static bool is_as_declared(const tr_backend *backend, int memory_type, const char *address)
{
    tr_place place;
    if (backend->locate(address, &place) != TAILRACE_OK)
        return false;
    if (place.space == TR_SPACE_PAGEABLE)
        return memory_type != TR_CU_MEMORY_DEVICE && is_readable(address);
    return memory_type != TR_CU_MEMORY_HOST || place.space != TR_SPACE_DEVICE;
}

/* The driver refuses to write to memory that was registered as read-only. The CPU would fault. */
static bool is_read_only(const char *address)
{
    uint64_t access = 0; /* stays so for ordinary memory, and on a driver without the attribute */
    tr_cuda.cuPointerGetAttributes(1, (int[]){TR_CU_POINTER_ACCESS}, (void *[]){&access},
                                   tr_cuda_address(address));
    return access == TR_CU_POINTER_READ_ONLY;
}

/* The main thread's stack grows, and a fiber's cannot be measured: both count as large enough. */
static bool has_stack_to_spare(void)
{
    static _Thread_local bool measured;
    static _Thread_local void *lowest;
    pthread_attr_t attributes;
    if (!measured && syscall(SYS_gettid) != getpid() &&
        pthread_getattr_np(pthread_self(), &attributes) == 0) {
        size_t bytes;
        pthread_attr_getstack(&attributes, &lowest, &bytes);
        pthread_attr_destroy(&attributes);
    }
    measured = true;
    return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest >= STACK_NEEDED;
}

static bool ask_engine(const tr_copy *copy, int dst_type, int src_type, size_t bytes,
                       tr_cu_result *result)
{
    if (switched_off)
        return pass_on(TR_OUTCOME_SWITCHED_OFF, bytes);
    if (!has_stack_to_spare() || !has_live_context())
        return pass_on(TR_OUTCOME_IN_DOUBT, bytes);
    const tr_backend *backend = start_engine();
    if (!backend)
        return pass_on(TR_OUTCOME_SWITCHED_OFF, bytes);
    if (!is_as_declared(backend, dst_type, copy->dst.start) ||
        !is_as_declared(backend, src_type, copy->src.start) || is_read_only(copy->dst.start))
        return pass_on(TR_OUTCOME_IN_DOUBT, bytes);

    tailrace_route route;
    bool taken = false;
    tailrace_status status = tr_copy_offer(copy, &route, &taken);
    if (status == TAILRACE_OK) {
        count(route, bytes);
        *result = TR_CU_SUCCESS;
        return taken;
    }
    /* If memory ran out, it was memory that only the engine needs, so the driver starts over. */
    if (!taken || status == TAILRACE_ERROR_OUT_OF_MEMORY)
        return pass_on(TR_OUTCOME_IN_DOUBT, bytes);
    count(TR_OUTCOME_FAILED, bytes);
    *result = tr_cuda_last_failure();
    return true;
}

static bool offer(const tr_copy *copy, int dst_type, int src_type, size_t bytes,
                  tr_cu_result *result)
{
    int programs_errno = errno;
    bool taken = ask_engine(copy, dst_type, src_type, bytes, result);
    errno = programs_errno;
    return taken;
}

static bool pass_on_small(size_t bytes)
{
    tr_route_add(TAILRACE_ROUTE_SMALL, bytes);
    return pass_on(TAILRACE_ROUTE_SMALL, bytes);
}

bool tr_offer_flat(tr_operand dst, tr_operand src, size_t bytes, void *stream, tr_cu_result *result)
{
    start();
    if (bytes < TR_PLAN_MIN_STAGED)
        return pass_on_small(bytes);
    tr_copy copy = {
        .dst.start = (char *)(uintptr_t)dst.address,
        .src.start = (char *)(uintptr_t)src.address,
        .extent = {bytes, 1, 1},
        .stream = stream,
    };
    return offer(&copy, dst.memory_type, src.memory_type, bytes, result);
}

void tr_count_batch(const size_t *sizes, size_t copies)
{
    start();
    size_t bytes = 0;
    for (size_t i = 0; tally && sizes && i < copies; i++)
        bytes += sizes[i];
    if (tally)
        tr_tally_add(tally, TR_OUTCOME_BATCHED, false, copies, bytes);
}

static bool is_linear(const tr_cu_side_3d *side)
{
    return side->memory_type == TR_CU_MEMORY_HOST || side->memory_type == TR_CU_MEMORY_DEVICE ||
           side->memory_type == TR_CU_MEMORY_UNIFIED;
}

static bool fits(size_t offset, size_t length, size_t limit)
{
    return length <= limit && offset <= limit - length;
}

/* False unless the side keeps all of the driver's rules. */
static bool view_of(const tr_cu_side_3d *side, tailrace_extent extent, tr_view *view)
{
    bool one_plane = side->height == 0 && side->z == 0 && extent.planes == 1;
    if (side->level != 0 || side->reserved || side->pitch > MAX_PITCH ||
        !fits(side->x_bytes, extent.width, side->pitch) ||
        !(one_plane || fits(side->y, extent.rows, side->height)))
        return false;

    uintptr_t base = side->memory_type == TR_CU_MEMORY_HOST ? (uintptr_t)side->host : side->device;
    uintptr_t at;
    view->pitch = side->pitch;
    if (!base ||
        __builtin_mul_overflow(side->pitch, one_plane ? extent.rows : side->height,
                               &view->plane_pitch) ||
        __builtin_mul_overflow(side->z, side->height, &at) ||
        __builtin_add_overflow(at, side->y, &at) || __builtin_mul_overflow(at, side->pitch, &at) ||
        __builtin_add_overflow(at, side->x_bytes, &at) || __builtin_add_overflow(at, base, &at))
        return false;
    view->start = (char *)at;
    return true;
}

bool tr_offer_3d(const tr_cu_copy_3d *copy, void *stream, tr_cu_result *result)
{
    start();
    size_t bytes;
    if (!copy || __builtin_mul_overflow(copy->width_bytes, copy->height, &bytes) ||
        __builtin_mul_overflow(bytes, copy->depth, &bytes))
        return pass_on(TR_OUTCOME_IN_DOUBT, 0);
    if (bytes < TR_PLAN_MIN_STAGED)
        return pass_on_small(bytes);
    if (!is_linear(&copy->destination) || !is_linear(&copy->source))
        return pass_on(TR_OUTCOME_ARRAY, bytes);

    tr_copy ours = {.extent = {copy->width_bytes, copy->height, copy->depth}, .stream = stream};
    if (!view_of(&copy->destination, ours.extent, &ours.dst) ||
        !view_of(&copy->source, ours.extent, &ours.src))
        return pass_on(TR_OUTCOME_IN_DOUBT, bytes);
    return offer(&ours, copy->destination.memory_type, copy->source.memory_type, bytes, result);
}

static tr_cu_side_3d as_one_plane(const tr_cu_side_2d *side)
{
    return (tr_cu_side_3d){
        .x_bytes = side->x_bytes,
        .y = side->y,
        .memory_type = side->memory_type,
        .host = side->host,
        .device = side->device,
        .pitch = side->pitch,
    };
}

bool tr_offer_2d(const tr_cu_copy_2d *copy, void *stream, tr_cu_result *result)
{
    if (!copy)
        return tr_offer_3d(NULL, stream, result);
    tr_cu_copy_3d deep = {
        .source = as_one_plane(&copy->source),
        .destination = as_one_plane(&copy->destination),
        .width_bytes = copy->width_bytes,
        .height = copy->height,
        .depth = 1,
    };
    return tr_offer_3d(&deep, stream, result);
}
