#include "file/file_copy.h"

#include "file/file.h"
#include "memory/pages.h"

#define MAX_PIECE_BYTES (32 * TR_MIB)

static tailrace_status pour_through(const tr_file_copy_request *pour, void *buffer, size_t room,
                                    size_t *poured)
{
    for (size_t got = room; *poured < pour->bytes && got == room;) {
        TR_TRY(tr_file_read_host(pour->src, pour->src_offset + *poured, buffer,
                                 tr_min(room, pour->bytes - *poured), &got));
        TR_TRY(tr_file_write_host(pour->dst, pour->dst_offset + *poured, buffer, got));
        *poured += got;
        if (pour->progress)
            pour->progress(pour->earlier_bytes + *poured, pour->earlier_bytes + pour->bytes, NULL);
    }
    return TAILRACE_OK;
}

tailrace_status tr_file_copy(const tr_file_copy_request *pour, size_t *poured)
{
    const size_t room = tr_clamp(tr_min(pour->bytes, pour->memory_bytes), 1, MAX_PIECE_BYTES);
    void *buffer;
    *poured = 0;
    TR_TRY(tr_pages_map(room, &buffer));
    const tailrace_status status = pour_through(pour, buffer, room, poured);
    tr_pages_unmap(buffer, room);
    return status;
}
