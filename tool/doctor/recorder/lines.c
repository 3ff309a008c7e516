#include "tool/doctor/recorder/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/util.h"
#include "tool/common/json.h"
#include "tool/doctor/index.h"
#include "tool/doctor/names.h"
#include "tool/doctor/recorder/python.h"
#include "tool/doctor/recorder/trace_file.h"

typedef enum origin {
    ORIGIN_USER,
    ORIGIN_NO_FILE, /* "<string>" and the like, which is the user's or was generated */
    ORIGIN_LIBRARY,
    ORIGIN_AUTOGRAD, /* the file of PyTorch's that starts a backward pass */
} origin;

typedef struct source {
    char *path; /* lasts as long as the process */
    origin origin;
} source;

typedef struct line {
    const char *path;
    int number;
} line;

/* Its holder waits for nothing that the program could hold, and least of all for the GIL. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool may_read;
static tr_index names, instructions;
static TR_LIST(source) sources; /* by the number of a name */
static TR_LIST(line) lines;     /* by the number of an instruction, which is the line's id */

/* Autograd's threads work for the line that started the backward pass. That line is seen when it
 * makes the first gradient, and it holds until its thread makes a call from elsewhere. */
static struct {
    uint32_t line;
    pthread_t thread;
} backward = {.line = TR_NONE};

static void stop(void)
{
    pthread_mutex_lock(&lock);
    may_read = false;
    pthread_mutex_unlock(&lock);
}

/* A forked child still runs `stop` at its exit, and lacks the thread that may have held the lock.
 */
static void unlock_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
}

bool tr_lines_start(void)
{
    may_read = true;
    if (pthread_atfork(NULL, NULL, unlock_in_child) == 0 && tr_python_attach(stop))
        return true;
    may_read = false;
    return false;
}

/* The standard library, and PyTorch and Tailrace wherever they lie. Users give their own folders
 * such names too, so a file inside must confirm it. */
static bool is_library(const char *path, const char *folder, const char *folder_end)
{
    static const struct {
        const char *prefix, *landmark;
    } libraries[] = {{"python3", "os.py"}, {"torch/", "_tensor.py"}, {"tailrace/", "_transfer.py"}};
    for (size_t i = 0; i < TR_COUNT_OF(libraries); i++) {
        if (!tr_starts_with(folder, libraries[i].prefix))
            continue;
        char landmark[PATH_MAX + NAME_MAX];
        snprintf(landmark, sizeof landmark, "%.*s/%s", (int)(folder_end - path), path,
                 libraries[i].landmark);
        if (access(landmark, F_OK) == 0)
            return true;
    }
    return false;
}

static origin origin_of(const char *path)
{
    if (*path == '<')
        return tr_starts_with(path, "<frozen ") || tr_starts_with(path, "<eval_with_key>")
                   ? ORIGIN_LIBRARY
                   : ORIGIN_NO_FILE;
    if (strstr(path, "/torch/autograd/__init__.py"))
        return ORIGIN_AUTOGRAD;
    if (tr_is_installed(path))
        return ORIGIN_LIBRARY;
    for (const char *folder = path, *end; (end = strchr(folder, '/')); folder = end + 1) {
        if (is_library(path, folder, end))
            return ORIGIN_LIBRARY;
    }
    return ORIGIN_USER;
}

/* Apart, so that only a new file takes this much of the program's stack. */
__attribute__((noinline)) static source describe_source(const tr_python_frame *frame)
{
    char path[PATH_MAX];
    tr_python_path(frame, path);
    const int programs_errno = errno;
    source made = {strdup(path), origin_of(path)};
    errno = programs_errno;
    if (!made.path)
        made.origin = ORIGIN_LIBRARY;
    return made;
}

/* Goes by the name's characters, as its address may be used again for another. */
static uint32_t source_of(const tr_python_frame *frame)
{
    if (!TR_LIST_RESERVE(sources, sources.count + 1))
        return TR_NONE;
    const uint32_t number = tr_index_add(&names, frame->file, frame->file_bytes);
    if (number == sources.count)
        sources.items[sources.count++] = describe_source(frame);
    return number;
}

static uint32_t line_of(const tr_python_frame *frame, uint32_t file)
{
    if (!TR_LIST_RESERVE(lines, lines.count + 1))
        return TR_NONE;
    const uint64_t key[] = {(uintptr_t)frame->code, (uint64_t)frame->offset,
                            (uint64_t)frame->first_line << 32 | file, frame->table_bytes};
    const uint32_t id = tr_index_add(&instructions, key, sizeof key);
    if (id == lines.count)
        lines.items[lines.count++] = (line){sources.items[file].path, tr_python_line(frame)};
    return id != TR_NONE && lines.items[id].number > 0 ? id : TR_NONE;
}

/* The innermost line in a file of the user's, or else in code without a file. */
static uint32_t search_stack(bool *starts_backward)
{
    uint32_t fallback = TR_NONE;
    tr_python_frame frame;
    for (bool more = tr_python_first(&frame); more; more = tr_python_next(&frame)) {
        const uint32_t file = source_of(&frame);
        const origin from = file == TR_NONE ? ORIGIN_LIBRARY : sources.items[file].origin;
        *starts_backward |= from == ORIGIN_AUTOGRAD;
        const uint32_t id = from < ORIGIN_LIBRARY ? line_of(&frame, file) : TR_NONE;
        if (id != TR_NONE && from == ORIGIN_USER)
            return id;
        if (fallback == TR_NONE)
            fallback = id;
    }
    return fallback;
}

static bool is_autograd_thread(void)
{
    static _Thread_local char name[16];
    if (!*name)
        prctl(PR_GET_NAME, name);
    return tr_starts_with(name, "pt_autograd_");
}

uint32_t tr_lines_find(void)
{
    bool starts_backward = false;
    pthread_mutex_lock(&lock);
    uint32_t id = may_read ? search_stack(&starts_backward) : TR_NONE;
    if (is_autograd_thread()) {
        id = id == TR_NONE ? backward.line : id;
    } else if (starts_backward) {
        backward.line = id;
        backward.thread = pthread_self();
    } else if (backward.line != TR_NONE && pthread_equal(backward.thread, pthread_self())) {
        backward.line = TR_NONE;
    }
    pthread_mutex_unlock(&lock);
    return id;
}

/* The lock is not held while the file is written, or the program would wait for the disk. */
void tr_lines_write(FILE *file)
{
    static uint32_t written;
    for (;; written++) {
        pthread_mutex_lock(&lock);
        const line next = written < lines.count ? lines.items[written] : (line){0};
        pthread_mutex_unlock(&lock);
        if (!next.path)
            return;
        fprintf(file,
                TR_METADATA("python_line") "\"lineId\":%" PRIu32 ",\"line\":%d,\"file\":", written,
                next.number);
        tr_json_print_string(next.path, file);
        fputs("}}", file);
    }
}
