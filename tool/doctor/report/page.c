#include "tool/doctor/report/page.h"

#include <inttypes.h>

#include "tool/common/cli.h"
#include "tool/doctor/report/report.h"
#include "tool/doctor/report/words.h"

/* page.html and page.js, each ending in a NUL. */
extern const void *const tr_page_html, *const tr_page_js;

static void write_bytes(tr_page *page, const char *bytes, size_t length)
{
    page->failed = page->failed || !tr_output_write(&page->output, bytes, length);
}

static void write_markup(tr_page *page, const char *markup)
{
    fflush(page->data);
    write_bytes(page, markup, strlen(markup));
}

/* Without a "<", no text from a trace can end the script element or open a comment. */
static ssize_t write_data(void *cookie, const char *bytes, size_t length)
{
    static const char escape[] = "\\u003c";
    char escaped[BUFSIZ];
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        const size_t width = bytes[i] == '<' ? strlen(escape) : 1;
        if (used + width > sizeof escaped) {
            write_bytes(cookie, escaped, used);
            used = 0;
        }
        memcpy(escaped + used, bytes[i] == '<' ? escape : &bytes[i], width);
        used += width;
    }
    write_bytes(cookie, escaped, used);
    return (ssize_t)length;
}

bool tr_page_open(const char *path, tr_page *page)
{
    *page = (tr_page){0};
    if (!tr_output_open(path, -1, &page->output))
        return false;
    page->data = fopencookie(page, "w", (cookie_io_functions_t){.write = write_data});
    if (!page->data) {
        tr_output_close(&page->output);
        return TR_CLI_FAIL(path, "out of memory");
    }
    return true;
}

/* As page.js numbers its colours. */
static int colour_of(tr_kind kind)
{
    switch (kind) {
    case TR_WORK_KERNEL:
        return 0;
    case TR_WORK_UPLOAD:
        return 1;
    case TR_WORK_DOWNLOAD:
        return 2;
    case TR_WORK_DEVICE_COPY:
    case TR_WORK_MEMSET:
        return 3;
    case TR_CALL_WAIT_DEVICE:
    case TR_CALL_WAIT_STREAM:
    case TR_CALL_WAIT_EVENT:
        return 5;
    case TR_KIND_OPERATOR:
        return 6;
    default:
        return 4;
    }
}

static void write_tracks(const tr_trace *trace, tr_json *json)
{
    tr_json_array(json, "tracks");
    for (size_t i = 0; i < trace->tracks.count; i++) {
        const tr_track *track = &trace->tracks.items[i];
        char name[64];
        if (track->is_stream)
            snprintf(name, sizeof name, "GPU %" PRIu32 " stream %" PRId64 "%s", track->device,
                     track->id, track->order == TR_STREAM_LEGACY ? " (default)" : "");
        else
            snprintf(name, sizeof name, "Thread %" PRId64, track->id);
        tr_json_string(json, NULL, name);
    }
    tr_json_close(json);
}

/* For each finding, the numbers of the events that are its evidence. */
static void write_highlights(const tr_diagnosis *diagnosis, FILE *data)
{
    const tr_model *model = &diagnosis->model;
    fputc('[', data);
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const char *separator = "";
        fputs(i ? ",[" : "[", data);
        for (const tr_step *step = model->steps; step < model->steps + model->count; step++) {
            if (step->call >= TR_PAGE_MAX_EVENTS ||
                !tr_selection_has(&diagnosis->findings.items[i].steps, step))
                continue;
            fprintf(data, "%s%" PRIu32, separator, step->call);
            if (step->work != TR_NONE)
                fprintf(data, ",%" PRIu32, step->work);
            separator = ",\n";
        }
        fputc(']', data);
    }
    fputc(']', data);
}

static void write_findings(const tr_diagnosis *diagnosis, FILE *data)
{
    const tr_trace *trace = diagnosis->trace;
    tr_json json = tr_json_begin(data);
    tr_report_write(diagnosis, &json);
    tr_json_string(&json, "summary", tr_words_summary(diagnosis).text);
    tr_json_count(&json, "events", trace->events.count);
    tr_json_array(&json, "gains");
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        tr_json_string(&json, NULL, tr_words_gain(diagnosis, &diagnosis->findings.items[i]).text);
    tr_json_close(&json);
    write_tracks(trace, &json);
    tr_json_array(&json, "texts");
    for (uint32_t i = 0; i < trace->texts.ends.count; i++)
        tr_json_string(&json, NULL, tr_index_key(&trace->texts, i));
    tr_json_end(&json);
}

/* One flat array, seven numbers to an event. Each start counts from the one before. */
static void write_events(const tr_trace *trace, FILE *data)
{
    double previous = 0;
    fputc('[', data);
    for (size_t i = 0; i < tr_min(trace->events.count, TR_PAGE_MAX_EVENTS); i++) {
        const tr_event *event = &trace->events.items[i];
        const uint32_t line = tr_trace_operands(trace, event).line;
        fprintf(data, "%s%" PRIu32 ",%" PRIu64 ",%" PRIu64 ",%" PRIu32 ",%d,%" PRIu64 ",%d",
                i ? ",\n" : "", event->track, (uint64_t)(event->start - previous),
                (uint64_t)(event->end - event->start), event->name, colour_of(event->kind),
                event->kind == TR_WORK_KERNEL ? 0 : event->size, line == TR_NONE ? -1 : (int)line);
        previous = event->start;
    }
    fputc(']', data);
}

/* Nothing is written before it is needed, as the output may be a stream that a command shares. */
static void begin(tr_page *page)
{
    if (!page->begun)
        write_markup(page, tr_page_html);
    page->begun = true;
}

void tr_page_add(tr_page *page, const tr_diagnosis *diagnosis)
{
    begin(page);
    write_markup(page, "<script type=\"application/json\" class=\"trace\">");
    write_findings(diagnosis, page->data);
    write_markup(page, "</script>\n<script type=\"application/json\">");
    write_events(diagnosis->trace, page->data);
    write_markup(page, "</script>\n<script type=\"application/json\">");
    write_highlights(diagnosis, page->data);
    write_markup(page, "</script>\n");
}

bool tr_page_commit(tr_page *page)
{
    begin(page);
    write_markup(page, "<script>\n");
    write_markup(page, tr_page_js);
    write_markup(page, "</script>\n");
    return !page->failed && tr_output_commit(&page->output);
}

void tr_page_close(tr_page *page)
{
    fclose(page->data);
    tr_output_close(&page->output);
}
