#include "tool/doctor/recorder/trace_file.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/size.h"
#include "tool/common/json.h"

/* An exec, or another container that shares the folder, gives the same name again. */
#define MAX_NAMESAKES 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *file;

/* Without this, a forked child would write the parent's pending bytes again at its exit. */
static void disown_in_child(void)
{
    if (file)
        __fpurge(file);
}

static FILE *create(const char *folder)
{
    for (int attempt = 0; attempt < MAX_NAMESAKES; attempt++) {
        char path[PATH_MAX + NAME_MAX];
        snprintf(path, sizeof path, attempt ? "%s/%.100s-%d-%d.json" : "%s/%.100s-%d.json", folder,
                 program_invocation_short_name, getpid(), attempt);
        FILE *created = fopen(path, "wxe");
        if (created || errno != EEXIST)
            return created;
    }
    return NULL;
}

static bool launches_block(void)
{
    const char *value = getenv("CUDA_LAUNCH_BLOCKING");
    size_t number;
    return value && tr_parse_count(value, &number) && number != 0;
}

/* Perfetto opens only whole JSON, and many processes end by a signal or by _exit. So the file is
 * given an ending at each flush, past the stream's position, where the next events overwrite it. */
static bool end_for_now(void)
{
    static const char ending[] = "\n],\"unfinished\":true}\n";
    return fflush(file) == 0 && !ferror(file) &&
           pwrite(fileno(file), ending, sizeof ending - 1, ftello(file)) == sizeof ending - 1;
}

bool tr_trace_file_open(const char *folder)
{
    static char buffer[1 << 16];
    file = create(folder);
    if (!file)
        return false;
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    pthread_atfork(NULL, NULL, disown_in_child);
    fprintf(file,
            "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":"
            "\"process_name\",\"pid\":%d,\"args\":{\"launchBlocking\":%s,\"name\":",
            getpid(), launches_block() ? "true" : "false");
    tr_json_print_string(program_invocation_short_name, file);
    fputs("}}", file);
    return end_for_now();
}

FILE *tr_trace_file_begin(void)
{
    pthread_mutex_lock(&lock);
    FILE *locked = file;
    if (!locked)
        pthread_mutex_unlock(&lock);
    return locked;
}

void tr_trace_file_end(void)
{
    /* After a full disk the trace stays cut off, rather than go on with a hole in it. */
    if (!end_for_now()) {
        __fpurge(file);
        fclose(file);
        file = NULL;
    }
    pthread_mutex_unlock(&lock);
}

void tr_trace_file_close(void)
{
    if (!tr_trace_file_begin())
        return;
    if (ftruncate(fileno(file), ftello(file)) == 0)
        fputs("\n]}\n", file);
    fclose(file);
    file = NULL;
    pthread_mutex_unlock(&lock);
}
