/* These are the layouts of CUPTI 12.0. Later ones keep the fields that are read here in place. */
#include "tool/doctor/recorder/records.h"

#include <inttypes.h>
#include <string.h>

#include <tailrace/device.h>

#include "tool/common/json.h"
#include "tool/common/link.h"
#include "tool/doctor/recorder/cupti_library.h"
#include "tool/doctor/recorder/symbols.h"
#include "tool/doctor/recorder/trace_file.h"
#include "tool/doctor/recorder/tracks.h"

#define SECOND_NS UINT64_C(1000000000)
#define DAY_NS (86400 * SECOND_NS)

/* Perfetto reads times as doubles, which since 1970 are so coarse that neighbours overlap, and are
 * dropped. So times count from the midnight before last, which a run's processes then share. */
static uint64_t since_origin(uint64_t time, FILE *file)
{
    static uint64_t origin = UINT64_MAX;
    if (origin == UINT64_MAX) {
        origin = time < DAY_NS ? 0 : (time / DAY_NS - 1) * DAY_NS;
        fprintf(file, TR_METADATA("time_origin") "\"seconds\":%" PRIu64 "}}", origin / SECOND_NS);
    }
    return time > origin ? time - origin : 0;
}

static void begin_span(const char *category, const char *name, uint32_t process, uint32_t thread,
                       uint64_t start, uint64_t end, FILE *file)
{
    const uint64_t length = end > start ? end - start : 0;
    start = since_origin(start, file);
    fprintf(file,
            ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32
            ",\"ts\":%" PRIu64 ".%03" PRIu64 ",\"dur\":%" PRIu64 ".%03" PRIu64 ",\"name\":",
            category, process, thread, start / 1000, start % 1000, length / 1000, length % 1000);
    tr_json_print_string(name, file);
}

/* All records of GPU work name these fields alike. `measure` is what tells the work's size. */
#define WRITE_WORK(category, name, record, measure, size, file)                                    \
    do {                                                                                           \
        if ((record)->end == 0) /* it had not finished when the program did */                     \
            break;                                                                                 \
        const uint32_t track = tr_tracks_choose((record)->deviceId, (record)->streamId,            \
                                                (record)->start, (record)->end, file);             \
        begin_span(category, name, (record)->deviceId, track, (record)->start, (record)->end,      \
                   file);                                                                          \
        fprintf(file,                                                                              \
                ",\"args\":{\"device\":%" PRIu32 ",\"stream\":%" PRIu32                            \
                ",\"correlation\":%" PRIu32 ",\"%s\":%" PRIu64 "}}",                               \
                (record)->deviceId, (record)->streamId, (record)->correlationId, measure,          \
                (uint64_t)(size));                                                                 \
    } while (0)

static void write_kernel(const CUpti_ActivityKernel9 *kernel, FILE *file)
{
    const uint64_t blocks =
        (uint64_t)kernel->gridX * (uint64_t)kernel->gridY * (uint64_t)kernel->gridZ;
    WRITE_WORK("kernel", tr_symbols_demangle(kernel->name ? kernel->name : "kernel"), kernel,
               "blocks", blocks, file);
}

static const char *memory_name(unsigned kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE:
        return "Pageable";
    case CUPTI_ACTIVITY_MEMORY_KIND_PINNED:
        return "Pinned";
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED:
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC:
        return "Managed";
    case CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN:
        return "Unknown";
    default:
        return "Device";
    }
}

static const char *direction_name(unsigned kind)
{
    switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
        return "HtoD";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
        return "DtoH";
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
        return "HtoH";
    default:
        return "DtoD";
    }
}

static void write_copy(const CUpti_ActivityMemcpy5 *copy, FILE *file)
{
    char name[48];
    snprintf(name, sizeof name, "Memcpy %s (%s -> %s)", direction_name(copy->copyKind),
             memory_name(copy->srcKind), memory_name(copy->dstKind));
    WRITE_WORK("gpu_memcpy", name, copy, "bytes", copy->bytes, file);
}

static void write_peer_copy(const CUpti_ActivityMemcpyPtoP4 *copy, FILE *file)
{
    WRITE_WORK("gpu_memcpy", "Memcpy PtoP (Device -> Device)", copy, "bytes", copy->bytes, file);
}

static void write_memset(const CUpti_ActivityMemset4 *fill, FILE *file)
{
    WRITE_WORK("gpu_memset", "Memset", fill, "bytes", fill->bytes, file);
}

const char *tr_records_call_name(CUpti_CallbackDomain domain, CUpti_CallbackId call)
{
    const char *name = NULL;
    return tr_cupti.cuptiGetCallbackName(domain, call, &name) == CUPTI_SUCCESS && name ? name : "";
}

static void write_call(const CUpti_ActivityAPI *call, FILE *file)
{
    const bool is_runtime = call->kind == CUPTI_ACTIVITY_KIND_RUNTIME;
    const char *versioned = tr_records_call_name(
        is_runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API, call->cbid);
    if (call->end == 0 || tr_kind_of_call(versioned) == TR_KIND_OTHER)
        return;
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(versioned, "_"), versioned);
    begin_span(is_runtime ? "cuda_runtime" : "cuda_driver", name, call->processId, call->threadId,
               call->start, call->end, file);
    fprintf(file, ",\"args\":{\"correlation\":%" PRIu32 "}}", call->correlationId);
}

static void write_stream_order(uint32_t stream, const char *order, FILE *file)
{
    fprintf(file, TR_METADATA("cuda_stream") "\"stream\":%" PRIu32 ",\"order\":\"%s\"}}", stream,
            order);
}

static void write_stream(const CUpti_ActivityStream *stream, FILE *file)
{
    if (stream->flag == CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT)
        write_stream_order(stream->streamId, "blocking", file);
}

static void write_context(const CUpti_ActivityContext *context, FILE *file)
{
    write_stream_order(context->nullStreamId, "legacy", file);
}

void tr_records_write(const CUpti_Activity *record, FILE *file)
{
    const void *body = record;
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        write_kernel(body, file);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        write_copy(body, file);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        write_peer_copy(body, file);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        write_memset(body, file);
        break;
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER:
        write_call(body, file);
        break;
    case CUPTI_ACTIVITY_KIND_STREAM:
        write_stream(body, file);
        break;
    case CUPTI_ACTIVITY_KIND_CONTEXT:
        write_context(body, file);
        break;
    default:
        break;
    }
}

void tr_records_write_loss(size_t dropped, FILE *file)
{
    fprintf(file, TR_METADATA("cuda_loss") "\"dropped\":%zu}}", dropped);
}

static void write_device(int number, const tailrace_device_info *device, FILE *file)
{
    fprintf(file,
            ",\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":", number);
    tr_json_print_string(device->name, file);
    fprintf(file,
            "}},\n{\"ph\":\"M\",\"name\":\"cuda_device\",\"args\":{\"id\":%d,\"computeMajor\":%d,"
            "\"computeMinor\":%d,\"numSms\":%d,\"copyEngines\":%d,\"integrated\":%s",
            number, device->compute_major, device->compute_minor, device->multiprocessors,
            device->copy_engines, device->integrated ? "true" : "false");
    const tr_link link = tr_link_read(device->pci_address);
    if (link.ceiling != TR_LINK_UNKNOWN && !device->host_page_tables)
        fprintf(file, ",\"linkBytesPerSecond\":%zu", link.ceiling);
    fputs("}}", file);
}

bool tr_records_write_devices(void)
{
    int count;
    if (tailrace_device_count(&count) != TAILRACE_OK)
        return false;
    for (int i = 0; i < count; i++) {
        tailrace_device_info device = {.struct_size = sizeof device};
        if (tailrace_device_describe(i, &device) != TAILRACE_OK ||
            device.backend != TAILRACE_BACKEND_CUDA)
            continue;
        FILE *file = tr_trace_file_begin();
        if (file) {
            write_device(i, &device, file);
            tr_trace_file_end();
        }
    }
    return true;
}
