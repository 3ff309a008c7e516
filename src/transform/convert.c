#include "transform/convert.h"

#include <inttypes.h>
#include <string.h>

#include "base/error.h"
#include "kernels/convert_element.h"
#include "transform/loops.h"

/* The vector instructions obey the thread's modes, which a program may have set to flush
 * subnormals, round otherwise, or trap. The functions of <fenv.h> are not in libc, and do not reach
 * flushing. */
#if defined(__x86_64__)
#include <xmmintrin.h>

#define DEFAULT_MODES _MM_MASK_MASK

static uint64_t exchange_modes(uint64_t modes)
{
    const unsigned old = _mm_getcsr();
    _mm_setcsr((unsigned)modes);
    return old;
}

#else
#define DEFAULT_MODES 0

static uint64_t exchange_modes(uint64_t modes)
{
    uint64_t old = modes;
#if defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(old));
    if (old != modes)
        __asm__ volatile("msr fpcr, %0" : : "r"(modes) : "memory");
#endif
    return old;
}
#endif

static bool is_float(tailrace_dtype dtype)
{
    return dtype == TAILRACE_DTYPE_FLOAT64 || dtype == TAILRACE_DTYPE_FLOAT32 ||
           dtype == TAILRACE_DTYPE_FLOAT16 || dtype == TAILRACE_DTYPE_BFLOAT16;
}

bool tr_conversion_is_offered(tr_conversion conversion)
{
    switch (conversion.from) {
    case TAILRACE_DTYPE_INT64:
        return conversion.to == TAILRACE_DTYPE_INT32;
    case TAILRACE_DTYPE_INT32:
        return conversion.to == TAILRACE_DTYPE_INT64;
    case TAILRACE_DTYPE_INT8:
    case TAILRACE_DTYPE_UINT8:
    case TAILRACE_DTYPE_INT16:
    case TAILRACE_DTYPE_UINT16:
        return is_float(conversion.to);
    default:
        return is_float(conversion.from) && is_float(conversion.to) &&
               conversion.from != conversion.to;
    }
}

/* Fewer elements than a step are padded to one. */
static int64_t convert_few(const tr_loops *loops, tr_conversion conversion, char *dst,
                           const char *src, size_t count)
{
    if (count == 0)
        return 0;
    char before[TR_CONVERT_STEP * sizeof(uint64_t)] = {0}, after[sizeof before];
    memcpy(before, src, count * tr_element_bytes(conversion.from));
    const int64_t misfit = loops->convert(conversion, after, before, TR_CONVERT_STEP, false);
    if (misfit == 0)
        memcpy(dst, after, count * tr_element_bytes(conversion.to));
    return misfit;
}

tailrace_status tr_convert_with(const tr_loops *loops, tr_conversion conversion, void *dst,
                                const void *src, size_t count, bool streaming)
{
    const size_t dst_size = tr_element_bytes(conversion.to);
    const size_t src_size = tr_element_bytes(conversion.from);
    char *to = dst;
    const char *from = src;

    /* Misaligned elements never reach the start of a cache line, so they cannot stream. */
    streaming = streaming && (uintptr_t)dst % dst_size == 0;
    const size_t head = streaming ? tr_min(count, -(uintptr_t)dst % TR_CACHE_LINE / dst_size) : 0;
    const size_t tail = count - (count - head) % TR_CONVERT_STEP;

    const uint64_t modes = exchange_modes(DEFAULT_MODES);
    int64_t misfit = convert_few(loops, conversion, to, from, head);
    if (misfit == 0 && head < tail)
        misfit = loops->convert(conversion, to + head * dst_size, from + head * src_size,
                                tail - head, streaming);
    if (misfit == 0 && tail < count)
        misfit = convert_few(loops, conversion, to + tail * dst_size, from + tail * src_size,
                             count - tail);
    exchange_modes(modes);

    return misfit == 0 ? TAILRACE_OK : tr_convert_refuse(misfit);
}

tailrace_status tr_convert_refuse(int64_t misfit)
{
    return TR_FAIL(TAILRACE_ERROR_INVALID_ARGUMENT,
                   "the int64 value %" PRId64 " does not fit in int32", misfit);
}

tailrace_status tr_convert(tr_conversion conversion, void *dst, const void *src, size_t count,
                           bool streaming)
{
    return tr_convert_with(tr_loops_best(), conversion, dst, src, count, streaming);
}

/* With a constant unit, the compiler makes this an instruction or two for each. */
static inline void reverse_units(char *dst, const char *src, size_t bytes, size_t unit)
{
    for (size_t at = 0; at < bytes; at += unit) {
        char stored[16];
        memcpy(stored, src + at, unit);
#pragma GCC unroll 16
        for (size_t i = 0; i < unit; i++)
            dst[at + i] = stored[unit - 1 - i];
    }
}

void tr_swap_bytes(void *dst, const void *src, size_t bytes, size_t unit)
{
    if (unit == 2)
        reverse_units(dst, src, bytes, 2);
    else if (unit == 4)
        reverse_units(dst, src, bytes, 4);
    else if (unit == 8)
        reverse_units(dst, src, bytes, 8);
    else if (unit == 12)
        reverse_units(dst, src, bytes, 12);
    else
        reverse_units(dst, src, bytes, 16);
}
