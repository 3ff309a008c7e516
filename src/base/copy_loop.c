#include "base/copy_loop.h"

#include <stdatomic.h>
#include <string.h>

#include "base/read_ahead.h"
#include "base/util.h"

/* Lines that are copied in order are prefetched this far ahead. */
#define LINES_AHEAD 32

#define MIN_RAGGED_ROW 512

#define INLINE static inline __attribute__((always_inline))

/* AMD's cores are up to two fifths slower that way, and others are not measured. */
static bool gains_from_pages_in_turn(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_is("intel");
#else
    return false;
#endif
}

/* Where it gains, copies each group of pages a little from each page in turn, and the rest in
 * order. Prefetching stops at the end: past it, the device may still be writing. */
INLINE void stream_lines(void (*stream_line)(char *, const char *), char *dst, const char *src,
                         size_t lines)
{
    size_t left = lines * TR_CACHE_LINE;
    const bool in_turn = gains_from_pages_in_turn();
    for (; in_turn && left >= TR_READ_AHEAD_GROUP; left -= TR_READ_AHEAD_GROUP) {
        const bool more = left >= 2 * TR_READ_AHEAD_GROUP;
        for (size_t done = 0; done < TR_READ_AHEAD_GROUP; done += TR_READ_AHEAD_TURN) {
            const size_t at = tr_pages_in_turn(done);
            if (more) {
                tr_prefetch((uintptr_t)src + TR_READ_AHEAD_GROUP + at);
                tr_prefetch((uintptr_t)src + TR_READ_AHEAD_GROUP + at + TR_CACHE_LINE);
            }
            stream_line(dst + at, src + at);
            stream_line(dst + at + TR_CACHE_LINE, src + at + TR_CACHE_LINE);
        }
        dst += TR_READ_AHEAD_GROUP;
        src += TR_READ_AHEAD_GROUP;
    }
    for (size_t at = 0; at < left; at += TR_CACHE_LINE) {
        if (left - at > LINES_AHEAD * TR_CACHE_LINE)
            tr_prefetch((uintptr_t)src + at + LINES_AHEAD * TR_CACHE_LINE);
        stream_line(dst + at, src + at);
    }
}

static bool always(void)
{
    return true;
}

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>

static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2");
}

/* Before Ice Lake, which brought VBMI2, 512-bit code lowers the core's clock for the program. */
static bool has_fast_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vbmi2");
}

__attribute__((target("avx2"))) static inline void line_avx2(char *dst, const char *src)
{
    const __m256i low = _mm256_loadu_si256((const __m256i_u *)src);
    const __m256i high = _mm256_loadu_si256((const __m256i_u *)src + 1);
    _mm256_stream_si256((__m256i *)dst, low);
    _mm256_stream_si256((__m256i *)dst + 1, high);
}

__attribute__((target("avx2"))) static void stream_avx2(void *dst, const void *src, size_t lines)
{
    stream_lines(line_avx2, dst, src, lines);
}

__attribute__((target("avx512f"))) static inline void line_avx512(char *dst, const char *src)
{
    _mm512_stream_si512((__m512i *)dst, _mm512_loadu_si512(src));
}

__attribute__((target("avx512f"))) static void stream_avx512(void *dst, const void *src,
                                                             size_t lines)
{
    stream_lines(line_avx512, dst, src, lines);
}

static const tr_copy_loop avx2 = {"avx2", has_avx2, stream_avx2};
static const tr_copy_loop avx512 = {"avx512", has_fast_avx512, stream_avx512};
#define VECTOR_LOOPS &avx512, &avx2,

#elif defined(__aarch64__)
#include <arm_neon.h>

static inline void line_neon(char *dst, const char *src)
{
    const uint8_t *from = (const uint8_t *)src;
    /* There is no intrinsic for a streaming store. */
    __asm__ volatile("stnp %q1, %q2, [%0]\n\t"
                     "stnp %q3, %q4, [%0, #32]"
                     :
                     : "r"(dst), "w"(vld1q_u8(from)), "w"(vld1q_u8(from + 16)),
                       "w"(vld1q_u8(from + 32)), "w"(vld1q_u8(from + 48))
                     : "memory");
}

static void stream_neon(void *dst, const void *src, size_t lines)
{
    stream_lines(line_neon, dst, src, lines);
}

static const tr_copy_loop neon = {"neon", always, stream_neon};
#define VECTOR_LOOPS &neon,

#else
#define VECTOR_LOOPS
#endif

const tr_copy_loop tr_copy_loop_plain = {"plain", always, NULL};

const tr_copy_loop *const tr_copy_loops[] = {VECTOR_LOOPS & tr_copy_loop_plain, NULL};

const tr_copy_loop *tr_copy_loop_best(void)
{
    for (const tr_copy_loop *const *loop = tr_copy_loops; *loop; loop++) {
        if ((*loop)->supported())
            return *loop;
    }
    return &tr_copy_loop_plain;
}

static void stream_row(const tr_copy_loop *loop, char *dst, const char *src, size_t bytes)
{
    size_t head = tr_min(bytes, -(uintptr_t)dst % TR_CACHE_LINE);
    size_t lines = (bytes - head) / TR_CACHE_LINE;
    size_t tail = head + lines * TR_CACHE_LINE;
    if (head > 0)
        memcpy(dst, src, head);
    loop->copy_lines(dst + head, src + head, lines);
    if (tail < bytes)
        memcpy(dst + tail, src + tail, bytes - tail);
}

void tr_copy_loop_run(const tr_copy_loop *loop, char *dst, size_t dst_pitch, const char *src,
                      size_t src_pitch, size_t width, size_t rows)
{
    /* A line that is written in part must be read first, so rows that are mostly such lines gain
     * nothing from streaming. */
    bool whole_lines = ((uintptr_t)dst | dst_pitch | width) % TR_CACHE_LINE == 0;
    bool streams = loop->copy_lines && (whole_lines || width >= MIN_RAGGED_ROW);
    size_t rows_ahead = tr_divide_up(LINES_AHEAD * TR_CACHE_LINE, tr_max(width, TR_CACHE_LINE));
    for (size_t row = 0; row < rows; row++) {
        if (row + rows_ahead < rows) {
            __builtin_prefetch(src + (row + rows_ahead) * src_pitch, 0, 2);
            if (!streams)
                __builtin_prefetch(dst + (row + rows_ahead) * dst_pitch, 1, 2);
        }
        if (streams)
            stream_row(loop, dst + row * dst_pitch, src + row * src_pitch, width);
        else
            memcpy(dst + row * dst_pitch, src + row * src_pitch, width);
    }
}

#if defined(__x86_64__)

/* In a virtual machine, asking takes many microseconds. */
bool tr_cache_can_demote(void)
{
    enum {
        UNKNOWN,
        NO,
        YES,
        FEATURES_LEAF = 7,
        CLDEMOTE_BIT = 1 << 25
    };
    static atomic_int answer;
    if (answer == UNKNOWN) {
        unsigned eax, ebx, ecx = 0, edx;
        __get_cpuid_count(FEATURES_LEAF, 0, &eax, &ebx, &ecx, &edx);
        answer = ecx & CLDEMOTE_BIT ? YES : NO;
    }
    return answer == YES;
}

/* A CPU that lacks the instruction takes it for a no-op. */
__attribute__((target("cldemote"))) void tr_cache_demote(const char *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += TR_CACHE_LINE)
        _cldemote((char *)start + at);
}

#else

bool tr_cache_can_demote(void)
{
    return false;
}

void tr_cache_demote(const char *start, size_t bytes)
{
    (void)start, (void)bytes;
}

#endif

void tr_copy_loop_fence(void)
{
#if defined(__x86_64__)
    _mm_sfence();
#elif defined(__aarch64__)
    __asm__ volatile("dmb oshst" ::: "memory");
#endif
}
