#include "file/file_copy.h"

#include "engine/bounce.h"
#include "file/host_io.h"

#define MAX_BUFFER_BYTES (32 * TR_MIB)

static tailrace_status copy_section(void *context, tr_section *section)
{
    const tr_file_copy_request *request = context;
    TR_TRY(tr_file_read_host(request->src, request->src_offset + section->offset, section->staged,
                             section->bytes, &section->bytes));
    TR_TRY(tr_file_write_host(request->dst, request->dst_offset + section->offset, section->staged,
                              section->bytes));
    if (request->progress)
        request->progress(request->earlier_bytes + section->offset + section->bytes,
                          request->earlier_bytes + request->bytes, NULL);
    return TAILRACE_OK;
}

tailrace_status tr_file_copy(const tr_file_copy_request *request, size_t *copied)
{
    return tr_bounce(request->bytes, tr_min(request->memory_bytes, MAX_BUFFER_BYTES), copy_section,
                     (void *)request, copied);
}
