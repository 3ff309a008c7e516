/* The doctor's reader, with its gzip and its encodings: every index it gives out is in range. */
#include "fuzz.h"
#include "tool/doctor/trace/trace.h"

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
    }
    tr_trace_free(&trace);
    return 0;
}
