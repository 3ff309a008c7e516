/* The doctor's reader, with its gzip and its encodings: every index it gives out is in range. */
#include "fuzz.h"
#include "tool/doctor/trace/trace.h"

/* The report takes a line apart at its last colon. */
static bool is_line(const tr_trace *trace, uint32_t text)
{
    const char *colon =
        text < trace->texts.ends.count ? strrchr(tr_index_key(&trace->texts, text), ':') : NULL;
    return colon && strtoll(colon + 1, NULL, 10) > 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    tr_trace trace;
    if (!tr_trace_read(fuzz_file(data, bytes), &trace))
        return 0;
    for (size_t i = 0; i < trace.events.count; i++) {
        const tr_event *event = &trace.events.items[i];
        CHECK(event->start >= (i > 0 ? event[-1].start : 0) && event->end >= event->start);
        CHECK(event->track < trace.tracks.count);
        CHECK(event->correlation == TR_NONE || event->correlation < trace.operands.count);
        const tr_operands operands = tr_trace_operands(&trace, event);
        CHECK(operands.stream == TR_NONE || operands.stream < trace.tracks.count);
        CHECK(operands.event == TR_NONE || operands.event < trace.cuda_event_count);
        CHECK(event->name < trace.texts.ends.count);
        CHECK(event->kind != TR_KIND_LINE && event->kind != TR_KIND_BACKWARD);
        CHECK(operands.site == TR_NONE || operands.site < trace.texts.ends.count);
        CHECK(operands.line == TR_NONE || is_line(&trace, operands.line));
    }
    tr_trace_free(&trace);
    return 0;
}
