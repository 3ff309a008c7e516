#include "tool/doctor/trace/collector.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "tool/doctor/names.h"
#include "tool/doctor/trace/stacks.h"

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
        !TR_LIST_ADD(collector->trace->operands, TR_NO_OPERANDS))
        collector->out_of_memory = true;
    return collector->out_of_memory ? TR_NONE : number;
}

static uint32_t text_of_line(tr_collector *collector, tr_source_line line)
{
    char text[TR_TRACE_MAX_NAME + 32];
    snprintf(text, sizeof text, "%.*s:%" PRId64, line.file_length, line.file, line.number);
    return text_of(collector, text);
}

static uint32_t line_id_of(tr_collector *collector, int64_t id)
{
    const uint32_t number = number_of(collector, &collector->line_ids, &id, sizeof id);
    if (number == collector->lines.count && !TR_LIST_ADD(collector->lines, TR_NONE))
        collector->out_of_memory = true;
    return collector->out_of_memory ? TR_NONE : number;
}

/* The second names are those of PyTorch before 1.13. */
static tr_kind kind_of(const tr_entry *entry)
{
    const char *category = entry->category;
    if (tr_is(category, "cuda_runtime") || tr_is(category, "Runtime") ||
        tr_is(category, "cuda_driver"))
        return tr_kind_of_call(entry->name);
    if (tr_is(category, "kernel") || tr_is(category, "Kernel"))
        return TR_WORK_KERNEL;
    if (tr_is(category, "cpu_op") || tr_is(category, "Operator"))
        return TR_KIND_OPERATOR;
    if (tr_is(category, "gpu_memset") || tr_is(category, "Memset"))
        return TR_WORK_MEMSET;
    if (!tr_is(category, "gpu_memcpy") && !tr_is(category, "Memcpy"))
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
    else if (*call->process && !tr_is(call->process, collector->process))
        collector->has_several_processes = true;
}

static void add_event(tr_collector *collector, const tr_entry *entry, tr_kind kind, uint32_t name)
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
    trace->is_python |= !tr_kind_is_call(kind) && !is_work;

    const int64_t thread = numbers->thread == TR_ENTRY_ABSENT ? 0 : numbers->thread;
    const double start = (double)(numbers->start - collector->origin);
    const tr_event event = {
        .start = start,
        .end = start + (double)numbers->length,
        .size = (uint64_t)known_or(kind == TR_WORK_KERNEL ? numbers->blocks : numbers->bytes, 0),
        .name = name,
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
                         int64_t event, const char *site, int64_t line_id)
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
    if (line_id >= 0)
        operands->line = line_id_of(collector, line_id);
}

/* PyTorch, when asked for these, names an event by the call that recorded it. */
static void add_profiler_wait(tr_collector *collector, const struct tr_entry_numbers *wait)
{
    add_operands(collector, wait->correlation, wait->stream, wait->event_record, "", -1);
    add_operands(collector, wait->event_record, wait->event_stream, wait->event_record, "", -1);
}

static void add_line(tr_collector *collector, const tr_entry *entry)
{
    const tr_source_line line = {entry->file, (int)strlen(entry->file), entry->numbers.line};
    const uint32_t number = line_id_of(collector, entry->numbers.line_id);
    if (number != TR_NONE && line.number > 0)
        collector->lines.items[number] = text_of_line(collector, line);
    collector->trace->is_python = true;
}

static void add_python_call(tr_collector *collector, const tr_entry *entry)
{
    const tr_source_line line = tr_stacks_line(entry->name, entry->file);
    if (line.number > 0)
        add_event(collector, entry, TR_KIND_LINE, text_of_line(collector, line));
    else if (tr_starts_with(entry->name, "<built-in method run_backward "))
        add_event(collector, entry, TR_KIND_BACKWARD, TR_NONE);
}

static void add_stream(tr_collector *collector, const tr_entry *entry)
{
    const uint32_t track = track_of(collector, true, entry->numbers.stream);
    if (track != TR_NONE && tr_is(entry->order, "legacy"))
        collector->trace->tracks.items[track].order = TR_STREAM_LEGACY;
    if (track != TR_NONE && tr_is(entry->order, "blocking") &&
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
    gpu->integrated =
        *entry->integrated ? tr_is(entry->integrated, "true") : is_system_on_chip(gpu);
}

static void add_metadata(tr_collector *collector, const tr_entry *entry)
{
    const struct tr_entry_numbers *numbers = &entry->numbers;
    if (tr_is(entry->name, "cuda_call"))
        add_operands(collector, numbers->correlation, numbers->stream, numbers->event, entry->site,
                     numbers->line_id);
    else if (tr_is(entry->name, "python_line"))
        add_line(collector, entry);
    else if (tr_is(entry->name, "process_name"))
        collector->trace->is_python |= tr_starts_with(entry->label, "python");
    else if (tr_is(entry->name, "cuda_stream"))
        add_stream(collector, entry);
    else if (tr_is(entry->name, "cuda_device"))
        tr_collector_add_gpu(collector, entry);
    else if (tr_is(entry->name, "cuda_loss"))
        collector->dropped += (uint64_t)known_or(numbers->dropped, 0);
    collector->trace->launches_block |= tr_is(entry->launch_blocking, "true");
}

void tr_collector_add(tr_collector *collector, const tr_entry *entry)
{
    if (tr_is(entry->phase, "M")) {
        add_metadata(collector, entry);
    } else if (tr_is(entry->category, "cuda_sync")) {
        add_profiler_wait(collector, &entry->numbers);
    } else if (tr_is(entry->category, "python_function")) {
        add_python_call(collector, entry);
    } else if (tr_is(entry->phase, "X")) {
        const tr_kind kind = kind_of(entry);
        if (kind != TR_KIND_OTHER)
            add_event(collector, entry, kind, text_of(collector, entry->name));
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

static void resolve_lines(tr_collector *collector)
{
    for (size_t i = 0; i < collector->trace->operands.count; i++) {
        uint32_t *line = &collector->trace->operands.items[i].line;
        *line = *line < collector->lines.count ? collector->lines.items[*line] : TR_NONE;
    }
    tr_index_free(&collector->line_ids);
    free(collector->lines.items);
}

void tr_collector_finish(tr_collector *collector)
{
    tr_trace *trace = collector->trace;
    trace->cuda_event_count = collector->cuda_events.ends.count;
    tr_index_free(&collector->tracks);
    tr_index_free(&collector->correlations);
    tr_index_free(&collector->cuda_events);
    resolve_lines(collector);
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
    collector->out_of_memory = !tr_stacks_fold(trace);
    const double first = trace->events.items[0].start;
    for (size_t i = 0; i < trace->events.count; i++) {
        trace->events.items[i].start -= first;
        trace->events.items[i].end -= first;
    }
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

void tr_trace_drop_events(tr_trace *trace)
{
    free(trace->events.items);
    free(trace->operands.items);
    memset(&trace->events, 0, sizeof trace->events);
    memset(&trace->operands, 0, sizeof trace->operands);
}

void tr_trace_free(tr_trace *trace)
{
    tr_trace_drop_events(trace);
    free(trace->tracks.items);
    tr_index_free(&trace->texts);
    *trace = (tr_trace){0};
}
