/* Plays a CUDA program, its driver and CUPTI, so that the real recorder can run without a GPU: the
 * functions that this program exports take the place of libcupti's.
 *
 *     scripted_program [fork | crash | pytorch]
 *
 * It makes COPIES slow pageable uploads, each followed by a kernel, and then orders two streams.
 * It is also built as a library, whose scripted_ functions Python programs call. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cupti_activity.h>
#include <cupti_version.h>

#define COPIES 4000 /* so that several buffers fill */
#define COPY_NS 8000000
#define KERNEL_NS 10000
#define LEGACY_STREAM 7
#define THREAD_STREAM 8

enum {
    CALL_MEMCPY = 1,
    CALL_LAUNCH,
    CALL_RECORD_EVENT,
    CALL_STREAM_AWAITS_EVENT,
    CALL_WAIT_EVENT,
    CALL_WAIT_STREAM,
    CALL_QUERY,
};

typedef union record {
    CUpti_Activity any;
    CUpti_ActivityAPI call;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityContext context;
} record;

static CUpti_CallbackFunc subscriber;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t buffer_bytes, buffer_used;
static uint64_t clock_ns = 1700000000000000001;
static uint32_t correlation;

static void hand_over(void)
{
    if (buffer)
        complete_buffer(NULL, 0, buffer, buffer_bytes, buffer_used);
    buffer = NULL;
}

static void emit(record next)
{
    size_t max_records;
    pthread_mutex_lock(&lock);
    if (buffer && buffer_used + sizeof next > buffer_bytes)
        hand_over();
    if (!buffer) {
        request_buffer(&buffer, &buffer_bytes, &max_records);
        buffer_used = 0;
    }
    memcpy(buffer + buffer_used, &next, sizeof next);
    buffer_used += sizeof next;
    pthread_mutex_unlock(&lock);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUPTI's are in its style */
CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
    (void)flag;
    pthread_mutex_lock(&lock);
    hand_over();
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t used, CUpti_Activity **cursor)
{
    uint8_t *next = *cursor ? (uint8_t *)*cursor + sizeof(record) : bytes;
    *cursor = (void *)next;
    return next < bytes + used ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data)
{
    *handle = data;
    subscriber = callback;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete)
{
    request_buffer = request;
    complete_buffer = complete;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t call, const char **name)
{
    static const char *const names[] = {"",
                                        "cudaMemcpy_v3020",
                                        "cudaLaunchKernel_v7000",
                                        "cudaEventRecord_v3020",
                                        "cudaStreamWaitEvent_v3020",
                                        "cudaEventSynchronize_v3020",
                                        "cudaStreamSynchronize_ptsz_v7000",
                                        "cudaGetDevice_v3020"};
    if (domain != CUPTI_CB_DOMAIN_RUNTIME_API || call > CALL_QUERY)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *name = names[call];
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

/* A stream's handle is its number. */
CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t per_thread,
                               uint32_t *number)
{
    const uint32_t null_stream = per_thread ? THREAD_STREAM : LEGACY_STREAM;
    *number = stream ? (uint32_t)(uintptr_t)stream : null_stream;
    return stream || context ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_STREAM;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Those that need only succeed, whatever their arguments. */
CUptiResult succeed(void);
CUptiResult succeed(void)
{
    return CUPTI_SUCCESS;
}
#define SUCCEEDS(name) __asm__(".globl " #name "\n.set " #name ", succeed")
SUCCEEDS(cuptiActivityEnable);
SUCCEEDS(cuptiActivityEnableRuntimeApi);
SUCCEEDS(cuptiActivityGetNumDroppedRecords);
SUCCEEDS(cuptiActivitySetAttribute);
SUCCEEDS(cuptiEnableCallback);
SUCCEEDS(cuptiGetResultString);
SUCCEEDS(cuptiSetThreadIdType);

static void emit_call(uint32_t call, uint64_t nanoseconds)
{
    emit((record){.call = {.kind = CUPTI_ACTIVITY_KIND_RUNTIME,
                           .cbid = call,
                           .start = clock_ns,
                           .end = clock_ns + nanoseconds,
                           .processId = (uint32_t)getpid(),
                           .threadId = 1,
                           .correlationId = correlation}});
    clock_ns += nanoseconds + 1000;
}

/* Named as the runtime's function is, which a call site leaves out. */
__attribute__((noinline)) static void cudaMemcpy(void)
{
    const CUpti_CallbackData entry = {.callbackSite = CUPTI_API_ENTER,
                                      .correlationId = ++correlation};
    subscriber(NULL, CUPTI_CB_DOMAIN_RUNTIME_API, CALL_MEMCPY, &entry);
    emit((record){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                           .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                           .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                           .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                           .bytes = 1 << 24,
                           .start = clock_ns,
                           .end = clock_ns + COPY_NS,
                           .streamId = LEGACY_STREAM,
                           .correlationId = correlation}});
    emit_call(CALL_MEMCPY, COPY_NS);
}

static void emit_kernel(void)
{
    correlation++;
    emit((record){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                             .name = "_Z5scalePfi",
                             .start = clock_ns,
                             .end = clock_ns + KERNEL_NS,
                             .streamId = LEGACY_STREAM,
                             .gridX = 2,
                             .gridY = 3,
                             .gridZ = 4,
                             .correlationId = correlation}});
}

__attribute__((noinline)) static void upload_and_scale(void)
{
    cudaMemcpy();
    emit_kernel();
    emit_call(CALL_LAUNCH, KERNEL_NS);
    correlation++;
    emit_call(CALL_QUERY, 100);
}

/* As PyTorch's Tensor.cuda() is named, and then three kernels that each start early. */
void like_pytorch(void) __asm__("_ZN2at4_ops15to_dtype_layout4callEv");
__attribute__((noinline)) void like_pytorch(void)
{
    cudaMemcpy();
    for (int i = 0; i < 3; i++) {
        emit_kernel();
        emit_call(CALL_LAUNCH, KERNEL_NS / 2);
    }
}

static void announce(uint32_t call, const void *parameters)
{
    const CUpti_CallbackData entry = {.callbackSite = CUPTI_API_ENTER,
                                      .functionParams = parameters,
                                      .context = (CUcontext)&correlation,
                                      .correlationId = ++correlation};
    subscriber(NULL, CUPTI_CB_DOMAIN_RUNTIME_API, call, &entry);
    emit_call(call, 100);
}

static void order_streams(void)
{
    CUevent event = (CUevent)0x7f0012345678;
    announce(CALL_RECORD_EVENT, (void *[]){event, NULL});
    announce(CALL_STREAM_AWAITS_EVENT, (void *[]){(CUstream)13, event});
    announce(CALL_WAIT_EVENT, (void *[]){event});
    announce(CALL_WAIT_STREAM, (void *[]){NULL});
    announce(CALL_WAIT_STREAM, (void *[]){CU_STREAM_LEGACY});
}

void scripted_start(void);
void scripted_start(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *module = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = NULL;
    if (module)
        *(void **)&initialize = dlsym(module, "InitializeInjection");
    if (!initialize || initialize() != 1)
        abort();
    subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, NULL);
    emit((record){.context = {.kind = CUPTI_ACTIVITY_KIND_CONTEXT, .nullStreamId = LEGACY_STREAM}});
}

void scripted_launch(void);
void scripted_launch(void)
{
    announce(CALL_LAUNCH, NULL);
}

static void *upload_on_thread(void *name)
{
    pthread_setname_np(pthread_self(), name);
    cudaMemcpy();
    return NULL;
}

/* On a thread that Python does not know. */
void scripted_upload_on(char *thread_name);
void scripted_upload_on(char *thread_name)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, upload_on_thread, thread_name) || pthread_join(thread, NULL))
        abort();
}

/* Enters the recorder and nothing else, so any thread may call it, and a forked child too. */
void scripted_announce(int times);
void scripted_announce(int times)
{
    for (int i = 0; i < times; i++) {
        const CUpti_CallbackData entry = {.callbackSite = CUPTI_API_ENTER,
                                          .correlationId = UINT32_MAX - (uint32_t)i};
        subscriber(NULL, CUPTI_CB_DOMAIN_RUNTIME_API, CALL_MEMCPY, &entry);
    }
}

int main(int argc, char **argv)
{
    const char *ending = argc > 1 ? argv[1] : "";
    scripted_start();
    if (strcmp(ending, "pytorch") == 0) {
        like_pytorch();
        return 0;
    }
    for (int i = 0; i < COPIES; i++)
        upload_and_scale();
    order_streams();
    if (strcmp(ending, "fork") == 0 && fork() > 0)
        wait(NULL);
    if (strcmp(ending, "crash") == 0) {
        /* The test says when the trace has grown, by closing the input. */
        char byte;
        if (read(STDIN_FILENO, &byte, 1) == 0)
            raise(SIGKILL);
    }
    return 0;
}
