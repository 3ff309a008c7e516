/* Chrome trace JSON: an object with "traceEvents", or that array alone. */
#include <inttypes.h>
#include <stddef.h>

#include "formats/scanner.h"
#include "tool/common/cli.h"
#include "tool/doctor/names.h"
#include "tool/doctor/trace/collector.h"
#include "tool/doctor/trace/source.h"

typedef struct field {
    const char *key;
    size_t offset;
    size_t capacity;   /* of a text; 0 for a number */
    unsigned decimals; /* of a number */
} field;

#define TEXT(member) offsetof(tr_entry, member), sizeof((tr_entry *)0)->member, 0
#define NUMBER(member) offsetof(tr_entry, numbers.member), 0, 0
#define MICROSECONDS(member) offsetof(tr_entry, numbers.member), 0, 3

static const field event_fields[] = {
    {"ph", TEXT(phase)},           {"cat", TEXT(category)},
    {"name", TEXT(name)},          {"pid", TEXT(process)},
    {"tid", NUMBER(thread)},       {"ts", MICROSECONDS(start)},
    {"dur", MICROSECONDS(length)}, {0},
};

static const field argument_fields[] = {
    {"correlation", NUMBER(correlation)},
    {"device", NUMBER(device)},
    {"stream", NUMBER(stream)},
    {"bytes", NUMBER(bytes)},
    {"blocks", NUMBER(blocks)},
    {"event", NUMBER(event)},
    {"site", TEXT(site)},
    {"lineId", NUMBER(line_id)},
    {"line", NUMBER(line)},
    {"file", TEXT(file)},
    {"CallFrom", TEXT(file)},
    {"name", TEXT(label)},
    {"order", TEXT(order)},
    {"dropped", NUMBER(dropped)},
    {"launchBlocking", TEXT(launch_blocking)},
    {"wait_on_stream", NUMBER(event_stream)},
    {"wait_on_cuda_event_record_corr_id", NUMBER(event_record)},
    {"id", NUMBER(id)},
    {"computeMajor", NUMBER(compute_major)},
    {"computeMinor", NUMBER(compute_minor)},
    {"numSms", NUMBER(multiprocessors)},
    {"copyEngines", NUMBER(copy_engines)},
    {"integrated", TEXT(integrated)},
    {"linkBytesPerSecond", NUMBER(link)},
    {0},
};

typedef struct reader {
    tr_scanner scanner;
    tr_collector collector;
    tr_entry entry;
    bool is_trace;
    bool too_long;
    bool is_unfinished; /* the recorder says so */
    size_t damaged;     /* places that were passed over */
    uint64_t dead_end;  /* the offset of damage that no event follows, or 0 */
} reader;

static void clear_fields(const field *fields, tr_entry *entry)
{
    for (; fields->key; fields++) {
        char *place = (char *)entry + fields->offset;
        if (fields->capacity)
            *place = '\0';
        else
            memcpy(place, &(int64_t){TR_ENTRY_ABSENT}, sizeof(int64_t));
    }
}

static void clear_entry(tr_entry *entry)
{
    clear_fields(event_fields, entry);
    clear_fields(argument_fields, entry);
}

static void read_field(reader *in, const field *fields, const char *key)
{
    while (fields->key && !tr_is(key, fields->key))
        fields++;
    void *place = (char *)&in->entry + fields->offset;
    if (!fields->key)
        tr_scan_skip(&in->scanner);
    else if (fields->capacity)
        tr_scan_text(&in->scanner, place, fields->capacity);
    else
        tr_scan_number(&in->scanner, fields->decimals, place);
}

static void read_grid(reader *in)
{
    if (!tr_scan_enter(&in->scanner, '['))
        return;
    int64_t blocks = 1;
    while (tr_scan_element(&in->scanner)) {
        int64_t side;
        if (!tr_scan_number(&in->scanner, 0, &side) ||
            __builtin_mul_overflow(blocks, side, &blocks))
            blocks = 0;
    }
    in->entry.numbers.blocks = blocks;
}

static void read_arguments(reader *in)
{
    char key[TR_SCAN_MAX_KEY];
    if (!tr_scan_enter(&in->scanner, '{'))
        return;
    while (tr_scan_member(&in->scanner, key)) {
        if (tr_is(key, "grid"))
            read_grid(in);
        else
            read_field(in, argument_fields, key);
    }
}

static void read_rest_of_event(reader *in)
{
    char key[TR_SCAN_MAX_KEY];
    while (tr_scan_member(&in->scanner, key)) {
        if (tr_is(key, "args"))
            read_arguments(in);
        else
            read_field(in, event_fields, key);
    }
    if (in->scanner.state == TR_SCAN_GOOD && *in->entry.phase) {
        in->is_trace = true;
        tr_collector_add(&in->collector, &in->entry);
    }
}

static void read_event(reader *in)
{
    clear_entry(&in->entry);
    if (tr_scan_enter(&in->scanner, '{'))
        read_rest_of_event(in);
}

/* Moves to just after the next `text`, whatever white space it is spread over. */
static bool find(tr_scanner *scanner, const char *text)
{
    size_t matched = 0;
    while (text[matched] && !tr_scan_is_at_end(scanner)) {
        const char next = *scanner->at++;
        matched = next == text[matched] ? matched + 1 : next == *text;
    }
    return !text[matched];
}

/* PyTorch leaves quotes in names unescaped, and writes the GPU's work last, so that one odd name
 * would cost all of it. Its events and ours open alike, which tells where to go on. */
static bool recover(reader *in)
{
    tr_scanner *scanner = &in->scanner;
    if (scanner->state != TR_SCAN_INVALID)
        return false;
    const uint64_t offset = tr_scan_offset(scanner);
    if (!find(scanner, "{\"ph\":")) {
        in->dead_end = offset;
        return false;
    }
    in->damaged++;
    scanner->state = TR_SCAN_GOOD;
    clear_entry(&in->entry);
    tr_scan_text(scanner, in->entry.phase, sizeof in->entry.phase);
    return true;
}

static bool must_stop(const reader *in)
{
    return in->too_long || in->collector.out_of_memory || in->collector.has_several_processes;
}

static void read_events(reader *in)
{
    if (!tr_scan_enter(&in->scanner, '['))
        return;
    while (!must_stop(in)) {
        const bool is_next = tr_scan_element(&in->scanner);
        if (!is_next && !(in->is_trace && recover(in)))
            return;
        in->too_long = in->collector.trace->events.count == TR_TRACE_MAX_EVENTS;
        if (!in->too_long)
            (is_next ? read_event : read_rest_of_event)(in);
    }
}

static void read_gpus(reader *in)
{
    if (!tr_scan_enter(&in->scanner, '['))
        return;
    while (tr_scan_element(&in->scanner)) {
        clear_entry(&in->entry);
        read_arguments(in);
        tr_collector_add_gpu(&in->collector, &in->entry);
    }
}

static void read_document(reader *in)
{
    char key[TR_SCAN_MAX_KEY];
    const char first = tr_scan_peek(&in->scanner);
    if (first == '[') {
        read_events(in);
        return;
    }
    if (!tr_scan_enter(&in->scanner, '{'))
        return;
    while (!must_stop(in) && tr_scan_member(&in->scanner, key)) {
        if (tr_is(key, "traceEvents") && tr_scan_peek(&in->scanner) == '[') {
            in->is_trace = true;
            read_events(in);
        } else if (tr_is(key, "deviceProperties")) {
            read_gpus(in);
        } else {
            in->is_unfinished |= tr_is(key, "unfinished");
            tr_scan_skip(&in->scanner);
        }
    }
}

static bool refuse(const reader *in, char first)
{
    const char *name = in->collector.trace->name;
    const char *problem = tr_source_problem(in->scanner.source);
    if (problem)
        return TR_CLI_FAIL(name, "cannot read: %s", problem);
    if (!first && in->scanner.state == TR_SCAN_ENDED)
        return TR_CLI_FAIL(name, "is empty");
    if (in->scanner.state == TR_SCAN_INVALID || (first != '{' && first != '['))
        return TR_CLI_FAIL(name, "is not a trace: expected Chrome trace JSON, as the doctor and "
                                 "the PyTorch profiler write it");
    if (in->scanner.state == TR_SCAN_ENDED)
        return TR_CLI_FAIL(name, "is cut off before its first event");
    return TR_CLI_FAIL(name, "is JSON, but not a trace: it has no \"traceEvents\"");
}

static void warn_of_ending(reader *in)
{
    tr_trace *trace = in->collector.trace;
    const bool goes_on =
        !must_stop(in) && in->scanner.state == TR_SCAN_GOOD && !tr_scan_is_at_end(&in->scanner);
    const char *problem = tr_source_problem(in->scanner.source);
    const uint64_t offset = in->dead_end ? in->dead_end : tr_scan_offset(&in->scanner);
    if (in->damaged)
        tr_trace_warn(trace, "places that are not valid JSON are passed over: %zu", in->damaged);
    if (in->too_long)
        tr_trace_warn(trace, "only the first %d events are analysed", TR_TRACE_MAX_EVENTS);
    else if (problem)
        tr_trace_warn(trace, "the trace is analysed up to byte %" PRIu64 ": %s", offset, problem);
    else if (in->scanner.state == TR_SCAN_ENDED || in->is_unfinished)
        tr_trace_warn(trace, "the trace is cut off, and is analysed as far as it goes");
    else if (in->scanner.state == TR_SCAN_INVALID || goes_on)
        tr_trace_warn(trace,
                      "the trace stops being JSON at byte %" PRIu64 ", and is analysed up to there",
                      offset);
}

static const char *supply(void *source, size_t *length)
{
    return tr_source_next(source, length);
}

bool tr_trace_read(const char *path, tr_trace *trace)
{
    *trace = (tr_trace){0};
    reader in = {.scanner = {.supply = supply, .source = tr_source_open(path)},
                 .collector.trace = trace};
    if (!in.scanner.source)
        return false;
    trace->name = tr_source_name(in.scanner.source);

    const char first = tr_scan_peek(&in.scanner);
    read_document(&in);
    bool well = (in.is_trace && !tr_source_has_failed(in.scanner.source)) || refuse(&in, first);
    /* Each process numbers its calls and streams from the start, and GPU work names no process. */
    if (in.collector.has_several_processes)
        well = TR_CLI_FAIL(
            trace->name,
            "holds the calls of several processes: give each one's own trace, not a merged one");
    if (well)
        warn_of_ending(&in);
    tr_source_close(in.scanner.source);
    tr_collector_finish(&in.collector);
    if (in.collector.out_of_memory)
        well = TR_CLI_FAIL(trace->name, "out of memory after %zu events", trace->events.count);
    if (!well)
        tr_trace_free(trace);
    return well;
}
