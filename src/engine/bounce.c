#include "engine/bounce.h"

#include "base/error.h"
#include "memory/pages.h"

tailrace_status tr_bounce(size_t bytes, size_t room, tr_bounce_step *step, void *context,
                          size_t *moved)
{
    room = tr_max(tr_min(room, bytes), 1);
    void *buffer;
    TR_TRY(tr_pages_map(room, &buffer));

    tailrace_status status = TAILRACE_OK;
    tr_section section = {.bytes = room, .staged = buffer};
    while (status == TAILRACE_OK && section.offset < bytes && section.bytes == room) {
        section.bytes = tr_min(room, bytes - section.offset);
        status = step(context, &section);
        section.offset += section.bytes;
    }
    tr_pages_unmap(buffer, room);
    if (moved && status == TAILRACE_OK)
        *moved = section.offset;
    return status;
}
