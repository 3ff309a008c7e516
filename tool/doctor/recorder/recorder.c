/* The module that the driver loads into a program when CUDA_INJECTION64_PATH names it. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/options.h"
#include "base/thread.h"
#include "base/util.h"
#include "tool/doctor/index.h"
#include "tool/doctor/recorder/buffers.h"
#include "tool/doctor/recorder/cupti_library.h"
#include "tool/doctor/recorder/lines.h"
#include "tool/doctor/recorder/operands.h"
#include "tool/doctor/recorder/records.h"
#include "tool/doctor/recorder/sites.h"
#include "tool/doctor/recorder/trace_file.h"

#define FLUSH_PERIOD_NS 200000000 /* about what a crash loses */
#define MAX_CALLS 2048            /* in each of the runtime and the driver */

static const CUpti_ActivityKind recorded_kinds[] = {
    CUPTI_ACTIVITY_KIND_CONTEXT, CUPTI_ACTIVITY_KIND_STREAM,
    CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER,
    CUPTI_ACTIVITY_KIND_MEMCPY,  CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,  CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
};

/* By `number_of`. Filled in before the first call is announced. */
static struct function {
    tr_kind kind;
    bool per_thread;
} functions[2 * MAX_CALLS];

static pid_t recorded_process;
static bool has_lines, is_forked_child;
static atomic_bool has_context;

/* Keeps the flushing thread out of CUDA once the process exits. */
static pthread_mutex_t flush_lock = PTHREAD_MUTEX_INITIALIZER;
static bool finished;

static void complain(const char *what, const char *cause)
{
    fprintf(stderr, "tailrace: process %d is not recorded: %s: %s\n", getpid(), what, cause);
}

static bool check(const char *what, CUptiResult result)
{
    const char *name = "an unknown error";
    if (result != CUPTI_SUCCESS) {
        tr_cupti.cuptiGetResultString(result, &name);
        complain(what, name);
    }
    return result == CUPTI_SUCCESS;
}

static uint32_t number_of(CUpti_CallbackDomain domain, CUpti_CallbackId call)
{
    return 2 * call + (domain == CUPTI_CB_DOMAIN_DRIVER_API);
}

/* Launches are too many to walk the native stack for, and a kernel's name tells what it is. */
static bool needs_site(tr_kind kind)
{
    return kind != TR_CALL_LAUNCH && kind != TR_CALL_LAUNCH_GRAPH && kind != TR_CALL_RECORD_EVENT &&
           kind != TR_CALL_STREAM_AWAITS_EVENT;
}

static void CUPTIAPI on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId call,
                             const void *data)
{
    (void)unused;
    if (is_forked_child)
        return;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        atomic_store(&has_context, true);
        return;
    }
    const CUpti_CallbackData *details = data;
    /* CUPTI announces a call of the runtime a second time, as the driver's call. */
    static _Thread_local uint32_t previous;
    if (details->callbackSite != CUPTI_API_ENTER || details->correlationId == previous)
        return;
    previous = details->correlationId;

    const struct function function = functions[number_of(domain, call)];
    const uint32_t line = has_lines ? tr_lines_find() : TR_NONE;
    tr_operands_note(function.kind, function.per_thread, line, details);
    if (needs_site(function.kind))
        tr_sites_sample(number_of(domain, call), line, details->correlationId);
}

static bool flush(bool is_last)
{
    static bool devices_written;
    pthread_mutex_lock(&flush_lock);
    const bool goes_on = !finished;
    /* Until there is a context, cuInit may still be running. */
    if (goes_on && atomic_load(&has_context)) {
        devices_written = devices_written || tr_records_write_devices();
        tr_cupti.cuptiActivityFlushAll(is_last ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
        FILE *file = tr_trace_file_begin();
        tr_buffers_write(file);
        if (file) {
            tr_operands_write(file);
            tr_lines_write(file);
            tr_sites_write(file);
            tr_trace_file_end();
        }
    }
    finished = finished || is_last;
    pthread_mutex_unlock(&flush_lock);
    return goes_on;
}

static void *keep_flushing(void *unused)
{
    const struct timespec period = {.tv_nsec = FLUSH_PERIOD_NS};
    do
        nanosleep(&period, NULL);
    while (flush(false));
    return unused;
}

/* A child cannot use CUDA, but may try, as when it frees what it inherited. It must then stay away
 * from our locks, whose holders it lacks. */
static void stop_in_child(void)
{
    is_forked_child = true;
}

static void finish(void)
{
    if (getpid() != recorded_process)
        return;
    flush(true);
    tr_trace_file_close();
}

/* A framework makes several queries for each launch, and each would cost as much to record. */
static void mute(CUpti_CallbackDomain domain, CUpti_CallbackId call)
{
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && tr_cupti.cuptiActivityEnableRuntimeApi)
        tr_cupti.cuptiActivityEnableRuntimeApi(call, 0);
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && tr_cupti.cuptiActivityEnableDriverApi)
        tr_cupti.cuptiActivityEnableDriverApi(call, 0);
}

static void choose_calls(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain)
{
    for (CUpti_CallbackId call = 1; call < MAX_CALLS; call++) {
        const char *name = tr_records_call_name(domain, call);
        if (!*name)
            continue;
        const tr_kind kind = tr_kind_of_call(name);
        functions[number_of(domain, call)] = (struct function){kind, strstr(name, "_ptsz") != NULL};
        if (kind == TR_KIND_OTHER)
            mute(domain, call);
        else if (has_lines || needs_site(kind) || tr_operands_needed(kind))
            tr_cupti.cuptiEnableCallback(1, subscriber, domain, call);
    }
}

static bool start_cupti(void)
{
    CUpti_SubscriberHandle subscriber;
    if (!check("cuptiSubscribe", tr_cupti.cuptiSubscribe(&subscriber, on_call, NULL)) ||
        !check("cuptiEnableCallback",
               tr_cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                            CUPTI_CBID_RESOURCE_CONTEXT_CREATED)) ||
        !check("cuptiActivityRegisterCallbacks", tr_buffers_register()))
        return false;
    tr_cupti.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    for (size_t i = 0; i < TR_COUNT_OF(recorded_kinds); i++) {
        if (!check("cuptiActivityEnable", tr_cupti.cuptiActivityEnable(recorded_kinds[i])))
            return false;
    }
    choose_calls(subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
    choose_calls(subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    return true;
}

static void start(void)
{
    if (!tr_cupti_load()) {
        complain("CUPTI 12 or 13 was not found",
                 "pip install nvidia-cuda-cupti (for CUDA 12, nvidia-cuda-cupti-cu12), or put "
                 "the toolkit's on LD_LIBRARY_PATH");
        return;
    }
    const char *folder = tr_options_get()->trace_dir;
    if (!tr_trace_file_open(*folder ? folder : ".")) {
        complain("cannot create its trace", strerror(errno));
        return;
    }
    recorded_process = getpid();
    pthread_atfork(NULL, NULL, stop_in_child);
    has_lines = tr_lines_start();
    atexit(finish);
    if (start_cupti())
        tr_thread_start("tailrace-doctor", keep_flushing, NULL);
}

/* Runs inside cuInit, so it may not call the driver. The program goes on whatever fails here. */
int InitializeInjection(void);
int InitializeInjection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return 1;
}
