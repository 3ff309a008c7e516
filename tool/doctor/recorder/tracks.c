#include "tool/doctor/recorder/tracks.h"

#include <inttypes.h>

#include "tool/doctor/index.h"

#define SECOND_TRACK 1000000000 /* added to the stream's number */

typedef struct span {
    uint64_t start, end;
} span;

static tr_index numbers;
static TR_LIST(span) latest; /* by a track's number */

/* The latest span on a track, or NULL if memory runs out. */
static span *open_track(uint32_t device, uint32_t track, const char *name, FILE *file)
{
    const uint32_t number = tr_index_add(&numbers, &track, sizeof track);
    if (number == latest.count && TR_LIST_ADD(latest, (span){0}))
        fprintf(file,
                ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32
                ",\"args\":{\"name\":\"%s\"}}",
                device, track, name);
    return number < latest.count ? &latest.items[number] : NULL;
}

/* From Hopper on, a kernel can start before the one ahead of it in its stream has ended. Perfetto
 * drops such a span unless it is on another track. */
uint32_t tr_tracks_choose(uint32_t device, uint32_t stream, uint64_t start, uint64_t end,
                          FILE *file)
{
    span *ahead = open_track(device, stream, "stream", file);
    if (ahead && start < ahead->end && end > ahead->start) {
        open_track(device, SECOND_TRACK + stream, "early starts of stream", file);
        return SECOND_TRACK + stream;
    }
    if (ahead)
        *ahead = (span){start, end};
    return stream;
}
