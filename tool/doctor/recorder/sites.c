#include "tool/doctor/recorder/sites.h"

#include <execinfo.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/thread.h"
#include "base/util.h"
#include "tool/common/json.h"
#include "tool/doctor/index.h"
#include "tool/doctor/names.h"
#include "tool/doctor/recorder/symbols.h"
#include "tool/doctor/recorder/trace_file.h"

#define MAX_FRAMES 32
#define SAMPLE_PERIOD_NS UINT64_C(10000000) /* for each function */
#define SAMPLE_BURST 4
#define FIRST_SAMPLES 32
#define SAMPLE_BITS 8 /* beyond those allowances, one use in 256 */
#define SHOWN_FRAMES 2
#define MAX_FRAME_TEXT 200

typedef struct sample {
    uint32_t correlation;
    bool has_line;
    int depth;
    void *frames[MAX_FRAMES];
} sample;

typedef TR_LIST(sample) sample_list;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sample_list pending;

/* A function that is called seldom is followed every time. */
static bool is_due(uint32_t call)
{
    static struct {
        _Atomic uint64_t paid_until;
        atomic_uint uses;
    } functions[4096];
    const size_t i = call % TR_COUNT_OF(functions);
    const unsigned use = atomic_fetch_add(&functions[i].uses, 1);
    if (use < FIRST_SAMPLES)
        return true;
    const uint64_t now = tr_now_ns();
    const uint64_t paid_until = tr_max(atomic_load(&functions[i].paid_until), now);
    if (paid_until - now < SAMPLE_BURST * SAMPLE_PERIOD_NS) {
        atomic_store(&functions[i].paid_until, paid_until + SAMPLE_PERIOD_NS);
        return true;
    }
    /* Sampling in steps of the golden ratio cannot stay in phase with any loop. */
    return (use * 0x9e3779b9U) >> (32 - SAMPLE_BITS) == 0;
}

/* A Python line lacks only its operator, which seldom changes, so it is followed ever more rarely.
 */
static bool is_due_at_line(uint32_t call, uint32_t line)
{
    static atomic_uint uses[1 << 14];
    const unsigned use =
        atomic_fetch_add(&uses[(call * 0x9e3779b9U + line) % TR_COUNT_OF(uses)], 1);
    return (use & (use - 1)) == 0;
}

void tr_sites_sample(uint32_t call, uint32_t line, uint32_t correlation)
{
    if (!(line == TR_NONE ? is_due(call) : is_due_at_line(call, line)))
        return;
    sample taken = {.correlation = correlation, .has_line = line != TR_NONE};
    taken.depth = backtrace(taken.frames, MAX_FRAMES);
    pthread_mutex_lock(&lock);
    (void)TR_LIST_ADD(pending, taken);
    pthread_mutex_unlock(&lock);
}

/* A frame holds where its call returns to, which may be on the next line. */
static tr_symbol symbol_at(const sample *taken, int frame)
{
    return tr_symbols_find((uintptr_t)taken->frames[frame] - 1);
}

/* The runtime is often linked into the program, and is then known by its functions' names. */
static bool is_plumbing(tr_symbol symbol)
{
    static const char *const modules[] = {"libcuda.", "libcudart", "libcupti", "libtailrace"};
    static const char *const functions[] = {"libcudart_static", "__cuda"};
    for (size_t i = 0; i < TR_COUNT_OF(modules); i++) {
        if (tr_starts_with(symbol.module, modules[i]))
            return true;
    }
    for (size_t i = 0; i < TR_COUNT_OF(functions); i++) {
        if (tr_starts_with(symbol.function, functions[i]))
            return true;
    }
    const bool is_api = tr_starts_with(symbol.function, "cuda") && symbol.function[4] >= 'A' &&
                        symbol.function[4] <= 'Z';
    return is_api || strstr(symbol.function, "__device_stub_");
}

/* NAME has its overload appended, which cannot be told from the rest in general. These are the
 * ones that copy. */
static bool is_overload_of_to(const char *name)
{
    return tr_starts_with(name, "to_dtype") || tr_starts_with(name, "to_device") ||
           tr_starts_with(name, "to_other");
}

/* PyTorch's operators pass through at::_ops::NAME::call. The outermost is the one the user wrote.
 */
static bool name_operator(const sample *taken, char *text, size_t capacity)
{
    static const char prefix[] = "_ZN2at4_ops";
    for (int i = taken->depth - 1; i >= 0; i--) {
        const char *function = symbol_at(taken, i).function;
        if (tr_starts_with(function, prefix)) {
            char *name;
            size_t length = strtoul(function + strlen(prefix), &name, 10);
            if (is_overload_of_to(name))
                length = strlen("to");
            snprintf(text, capacity, "aten::%.*s", (int)tr_min(length, MAX_FRAME_TEXT), name);
            return true;
        }
    }
    return false;
}

/* Leaves out a function's return type, template arguments and parameters. */
static void shorten(const char *function, char name[MAX_FRAME_TEXT])
{
    size_t length = 0, depth = 0;
    for (const char *at = function; *at && length + 1 < MAX_FRAME_TEXT; at++) {
        if (*at == '<' || *at == '(' || *at == '[')
            depth++;
        else if (depth > 0)
            depth -= *at == '>' || *at == ')' || *at == ']';
        else if (*at == ' ' && (at == function || at[-1] == ')'))
            break; /* a qualifier follows */
        else if (*at == ' ')
            length = 0;
        else if (*at != ':' || length > 0)
            name[length++] = *at;
    }
    name[length] = '\0';
}

/* "upload (app+0x1a2b) from main (app+0x1c00)" */
static void name_frames(const sample *taken, char *text, size_t capacity)
{
    int first = 1; /* the innermost frame is ours, or that of a sanitizer around backtrace */
    while (first < taken->depth && is_plumbing(symbol_at(taken, first)))
        first++;
    size_t used = 0;
    for (int i = first; i < taken->depth && i < first + SHOWN_FRAMES && used < capacity; i++) {
        const tr_symbol symbol = symbol_at(taken, i);
        if (i > first && tr_starts_with(symbol.module, "libc."))
            break;
        char function[MAX_FRAME_TEXT];
        shorten(tr_symbols_demangle(symbol.function), function);
        used += (size_t)snprintf(text + used, capacity - used, "%s%s%s(%s+%#" PRIxPTR ")",
                                 i > first ? " from " : "", function, *function ? " " : "",
                                 symbol.module, symbol.offset);
    }
}

void tr_sites_write(FILE *file)
{
    pthread_mutex_lock(&lock);
    const sample_list samples = pending;
    pending = (sample_list){0};
    pthread_mutex_unlock(&lock);

    for (size_t i = 0; i < samples.count; i++) {
        char site[SHOWN_FRAMES * 2 * MAX_FRAME_TEXT] = "";
        /* Beside a Python line, the insides of a framework would tell nothing. */
        if (!name_operator(&samples.items[i], site, sizeof site) && !samples.items[i].has_line)
            name_frames(&samples.items[i], site, sizeof site);
        if (!*site)
            continue;
        fprintf(file, TR_METADATA("cuda_call") "\"correlation\":%" PRIu32 ",\"site\":",
                samples.items[i].correlation);
        tr_json_print_string(site, file);
        fputs("}}", file);
    }
    free(samples.items);
}
