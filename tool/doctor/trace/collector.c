#include "tool/doctor/trace/collector.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static bool is(const char *text, const char *word)
{
    return *text == *word && strcmp(text, word) == 0;
}

static int64_t known_or(int64_t value, int64_t otherwise)
{
    return value >= 0 ? value : otherwise;
}

static uint32_t number_of(tr_collector *collector, tr_index *index, const void *key, size_t length)
{
    const uint32_t number = tr_index_add(index, key, length);
    collector->out_of_memory |= number == TR_NONE;
    return number;
}

static uint32_t text_of(tr_collector *collector, const char *text)
{
    return number_of(collector, &collector->trace->texts, text, strlen(text));
}

/* The numbers of streams are unique in a process, over all its GPUs. */
static uint32_t track_of(tr_collector *collector, bool is_stream, int64_t id)
{
    const int64_t key[] = {is_stream, id};
    const uint32_t track = number_of(collector, &collector->tracks, key, sizeof key);
    if (track == collector->trace->tracks.count &&
        !TR_LIST_ADD(collector->trace->tracks, (tr_track){.is_stream = is_stream, .id = id}))
        collector->out_of_memory = true;
    return collector->out_of_memory ? TR_NONE : track;
}

static uint32_t correlation_of(tr_collector *collector, int64_t id)
{
    if (id <= 0)
        return TR_NONE;
    const uint32_t number = number_of(collector, &collector->correlations, &id, sizeof id);
    if (number == collector->trace->operands.count &&
        !TR_LIST_ADD(collector->trace->operands, (tr_operands){TR_NONE, TR_NONE, TR_NONE}))
        collector->out_of_memory = true;
    return collector->out_of_memory ? TR_NONE : number;
}

/* The second names are those of PyTorch before 1.13. */
static tr_kind kind_of(const tr_entry *entry)
{
    const char *category = entry->category;
    if (is(category, "cuda_runtime") || is(category, "Runtime") || is(category, "cuda_driver"))
        return tr_kind_of_call(entry->name);
    if (is(category, "kernel") || is(category, "Kernel"))
        return TR_WORK_KERNEL;
    if (is(category, "cpu_op") || is(category, "Operator"))
        return TR_KIND_OPERATOR;
    if (is(category, "gpu_memset") || is(category, "Memset"))
        return TR_WORK_MEMSET;
    if (!is(category, "gpu_memcpy") && !is(category, "Memcpy"))
        return TR_KIND_OTHER;
    if (strstr(entry->name, "HtoD") || strstr(entry->name, "HtoA"))
        return TR_WORK_UPLOAD;
    if (strstr(entry->name, "DtoH") || strstr(entry->name, "AtoH"))
        return TR_WORK_DOWNLOAD;
    return strstr(entry->name, "HtoH") ? TR_KIND_OTHER : TR_WORK_DEVICE_COPY;
}

/* For GPU work, the "pid" is the device's number. */
static int64_t device_of(const tr_entry *work)
{
    return work->numbers.device >= 0 ? work->numbers.device
                                     : known_or(strtoll(work->process, NULL, 10), 0);
}

static void note_process(tr_collector *collector, const tr_entry *call)
{
    if (!*collector->process)
        memcpy(collector->process, call->process, sizeof collector->process);
    else if (*call->process && !is(call->process, collector->process))
        collector->has_several_processes = true;
}

static void add_event(tr_collector *collector, const tr_entry *entry, tr_kind kind)
{
    tr_trace *trace = collector->trace;
    const struct tr_entry_numbers *numbers = &entry->numbers;
    const bool is_work = tr_kind_is_work(kind);
    const int64_t device = is_work ? device_of(entry) : 0;
    if (numbers->start == TR_ENTRY_ABSENT || numbers->length < 0 || device >= TR_MAX_DEVICES) {
        collector->malformed++;
        return;
    }
    if (trace->events.count == 0)
        collector->origin = numbers->start;
    if (tr_kind_is_call(kind))
        note_process(collector, entry);

    const int64_t thread = numbers->thread == TR_ENTRY_ABSENT ? 0 : numbers->thread;
    const double start = (double)(numbers->start - collector->origin);
    const tr_event event = {
        .start = start,
        .end = start + (double)numbers->length,
        .size = (uint64_t)known_or(kind == TR_WORK_KERNEL ? numbers->blocks : numbers->bytes, 0),
        .name = text_of(collector, entry->name),
        .track = track_of(collector, is_work, is_work ? known_or(numbers->stream, thread) : thread),
        .correlation = correlation_of(collector, numbers->correlation),
        .kind = (uint8_t)kind,
        .pageable = tr_kind_is_transfer(kind) && strstr(entry->name, "Pageable"),
    };
    if (collector->out_of_memory || !TR_LIST_ADD(trace->events, event))
        collector->out_of_memory = true;
    else
        trace->tracks.items[event.track].device = (uint32_t)device;
}

static void add_operands(tr_collector *collector, int64_t correlation, int64_t stream,
                         int64_t event, const char *site)
{
    const uint32_t call = correlation_of(collector, correlation);
    if (call == TR_NONE)
        return;
    tr_operands *operands = &collector->trace->operands.items[call];
    if (stream >= 0 && stream < UINT32_MAX)
        operands->stream = track_of(collector, true, stream);
    if (event >= 0)
        operands->event = number_of(collector, &collector->cuda_events, &event, sizeof event);
    if (*site)
        operands->site = text_of(collector, site);
}

/* PyTorch, when asked for these, names an event by the call that recorded it. */
static void add_profiler_wait(tr_collector *collector, const struct tr_entry_numbers *wait)
{
    add_operands(collector, wait->correlation, wait->stream, wait->event_record, "");
    add_operands(collector, wait->event_record, wait->event_stream, wait->event_record, "");
}

static void add_stream(tr_collector *collector, const tr_entry *entry)
{
    const uint32_t track = track_of(collector, true, entry->numbers.stream);
    if (track != TR_NONE && is(entry->order, "legacy"))
        collector->trace->tracks.items[track].order = TR_STREAM_LEGACY;
    if (track != TR_NONE && is(entry->order, "blocking") &&
        collector->trace->tracks.items[track].order != TR_STREAM_LEGACY)
        collector->trace->tracks.items[track].order = TR_STREAM_BLOCKING;
}

/* For traces that do not say: these compute capabilities are found only in systems on a chip. */
static bool is_system_on_chip(const tr_gpu *gpu)
{
    static const int64_t capabilities[][2] = {{5, 3},  {6, 2},  {7, 2}, {8, 7},
                                              {10, 1}, {11, 0}, {12, 1}};
    for (size_t i = 0; i < TR_COUNT_OF(capabilities); i++) {
        if (gpu->compute_major == capabilities[i][0] && gpu->compute_minor == capabilities[i][1])
            return true;
    }
    return false;
}

void tr_collector_add_gpu(tr_collector *collector, const tr_entry *entry)
{
    const struct tr_entry_numbers *numbers = &entry->numbers;
    if (numbers->id < 0 || numbers->id >= TR_MAX_DEVICES)
        return;
    tr_gpu *gpu = &collector->trace->gpus[numbers->id];
    *gpu = (tr_gpu){
        .compute_major = known_or(numbers->compute_major, 0),
        .compute_minor = known_or(numbers->compute_minor, 0),
        .multiprocessors = known_or(numbers->multiprocessors, 0),
        .copy_engines = known_or(numbers->copy_engines, 0),
        .link_bytes_per_second = known_or(numbers->link, 0),
    };
    gpu->integrated = *entry->integrated ? is(entry->integrated, "true") : is_system_on_chip(gpu);
}

static void add_metadata(tr_collector *collector, const tr_entry *entry)
{
    const struct tr_entry_numbers *numbers = &entry->numbers;
    if (is(entry->name, "cuda_call"))
        add_operands(collector, numbers->correlation, numbers->stream, numbers->event, entry->site);
    else if (is(entry->name, "cuda_stream"))
        add_stream(collector, entry);
    else if (is(entry->name, "cuda_device"))
        tr_collector_add_gpu(collector, entry);
    else if (is(entry->name, "cuda_loss"))
        collector->dropped += (uint64_t)known_or(numbers->dropped, 0);
    collector->trace->launches_block |= is(entry->launch_blocking, "true");
}

void tr_collector_add(tr_collector *collector, const tr_entry *entry)
{
    if (is(entry->phase, "M")) {
        add_metadata(collector, entry);
    } else if (is(entry->category, "cuda_sync")) {
        add_profiler_wait(collector, &entry->numbers);
    } else if (is(entry->phase, "X")) {
        const tr_kind kind = kind_of(entry);
        if (kind != TR_KIND_OTHER)
            add_event(collector, entry, kind);
        else
            collector->unknown_spans++;
    }
}

/* A span comes before the spans inside it. */
static int compare_events(const void *left, const void *right)
{
    const tr_event *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return a->kind - b->kind;
}

/* Keeps only the outermost operators, which are the ones that the user wrote, and makes each the
 * site of the calls inside it. */
static bool fold_operators(tr_trace *trace)
{
    struct {
        uint32_t name;
        double end;
    } *open = calloc(trace->tracks.count + 1, sizeof *open);
    if (!open)
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        const tr_event event = trace->events.items[i];
        const bool is_inside = event.start < open[event.track].end;
        if (event.kind == TR_KIND_OPERATOR && is_inside)
            continue;
        if (event.kind == TR_KIND_OPERATOR) {
            open[event.track].name = event.name;
            open[event.track].end = event.end;
        } else if (is_inside && event.correlation != TR_NONE) {
            trace->operands.items[event.correlation].site = open[event.track].name;
        }
        trace->events.items[kept++] = event;
    }
    trace->events.count = kept;
    free(open);
    return true;
}

void tr_collector_finish(tr_collector *collector)
{
    tr_trace *trace = collector->trace;
    trace->cuda_event_count = collector->cuda_events.ends.count;
    tr_index_free(&collector->tracks);
    tr_index_free(&collector->correlations);
    tr_index_free(&collector->cuda_events);
    if (collector->malformed)
        tr_trace_warn(trace, "events without a usable time or device are left out: %zu",
                      collector->malformed);
    else if (collector->unknown_spans && trace->events.count == 0)
        tr_trace_warn(trace,
                      "none of its events is of a kind that the doctor reads: if another tool "
                      "wrote it, record with `tailrace doctor --` or with torch.profiler");
    if (collector->dropped)
        tr_trace_warn(trace, "CUPTI dropped records: %" PRIu64, collector->dropped);
    if (trace->events.count == 0 || collector->out_of_memory)
        return;

    qsort(trace->events.items, trace->events.count, sizeof(tr_event), compare_events);
    const double first = trace->events.items[0].start;
    for (size_t i = 0; i < trace->events.count; i++) {
        trace->events.items[i].start -= first;
        trace->events.items[i].end -= first;
    }
    collector->out_of_memory = !fold_operators(trace);
}

void tr_trace_warn(tr_trace *trace, const char *format, ...)
{
    if (trace->warning_count == TR_TRACE_MAX_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trace->warnings[trace->warning_count++], sizeof trace->warnings[0], format,
              arguments);
    va_end(arguments);
}

void tr_trace_free(tr_trace *trace)
{
    free(trace->events.items);
    free(trace->tracks.items);
    free(trace->operands.items);
    tr_index_free(&trace->texts);
    *trace = (tr_trace){0};
}
