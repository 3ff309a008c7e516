#include "file/gather.h"

#include "copy/nd_loops.h"
#include "file/access.h"
#include "file/handle.h"

/* Reading over a gap of this size costs no more than a second read. */
#define MAX_GAP (4 * TR_KIB)

/* A section of this many reads is worth a descriptor of its own. */
#define MANY_READS 8

/* Runs that are read together, with their gaps, pass through this much of the stack. */
#define BUFFER_BYTES (64 * TR_KIB)

/* The most bytes of a box that one read brings: its gaps are small, and it fits the buffer. */
static size_t bytes_per_read(const tr_nd *nd)
{
    size_t bytes = nd->width;
    size_t reach = nd->width;
    for (const tr_axis *axis = nd->axes; axis < nd->axes + nd->rank; axis++) {
        const size_t stride = (size_t)axis->stride[TR_SRC];
        if (reach > BUFFER_BYTES || stride > reach + MAX_GAP)
            break;
        const size_t fitting = stride == 0 ? axis->count : (BUFFER_BYTES - reach) / stride + 1;
        if (fitting < axis->count)
            return bytes * fitting;
        bytes *= axis->count;
        reach += (axis->count - 1) * stride;
    }
    return bytes;
}

/* `access` gives the file, and how to read it. */
static tailrace_status gather(tr_file_access access, const tr_nd *nd, tr_section section,
                              size_t most)
{
    char buffer[BUFFER_BYTES];
    tr_file_tally tally = {0};
    for (size_t done = 0; done < section.bytes;) {
        tr_nd box;
        tr_nd_box(nd, section.offset + done, tr_min(section.bytes - done, most), &box);
        box.start[TR_DST] = section.staged + done;
        access.offset = tr_address_as_offset(box.start[TR_SRC]);
        access.address = box.rank > 0 ? buffer : box.start[TR_DST];
        access.bytes = tr_nd_reach(&box, TR_SRC).bytes;
        TR_TRY(tr_file_get_tallied(access, &tally));
        box.start[TR_SRC] = buffer;
        if (box.rank > 0)
            tr_nd_move(&box);
        done += tr_nd_bytes(&box);
    }
    tr_file_count(access.file, tally);
    return TAILRACE_OK;
}

tailrace_status tr_file_gather(tailrace_file *file, const tr_half *half, tr_section section,
                               tr_descriptors *descriptors, tr_meter *meter)
{
    const size_t most = bytes_per_read(&half->nd);
    tr_descriptor *own = file->seekable && section.bytes / MANY_READS >= most
                             ? tr_descriptor_take(descriptors, file)
                             : NULL;
    const tailrace_status status =
        gather((tr_file_access){file, .meter = meter, .descriptor = own}, &half->nd, section, most);
    tr_descriptor_release(own);
    return status;
}
