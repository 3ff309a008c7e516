/* The kinds of event that the doctor records and understands. */
#ifndef TR_TOOL_DOCTOR_KIND_H
#define TR_TOOL_DOCTOR_KIND_H

#include <stdbool.h>

typedef enum tr_kind {
    TR_KIND_OTHER,
    TR_KIND_OPERATOR, /* a framework's, on a host thread */
    /* The profiler's Python calls, which are events only while a trace is read. */
    TR_KIND_LINE,     /* one from a line of the user's, which is its name */
    TR_KIND_BACKWARD, /* the one that waits for autograd's threads */

    /* Calls of the runtime or the driver. */
    TR_CALL_LAUNCH,
    TR_CALL_LAUNCH_GRAPH,
    TR_CALL_COPY,
    TR_CALL_COPY_ASYNC,
    TR_CALL_MEMSET,
    TR_CALL_MEMSET_ASYNC,
    TR_CALL_RECORD_EVENT,
    TR_CALL_STREAM_AWAITS_EVENT,
    TR_CALL_WAIT_EVENT,
    TR_CALL_WAIT_STREAM,
    TR_CALL_WAIT_DEVICE,
    TR_CALL_ALLOCATE,
    TR_CALL_FREE,
    TR_CALL_PIN,
    TR_CALL_UNPIN,
    TR_CALL_CONFIGURE_CACHE,

    /* Work on a GPU. */
    TR_WORK_KERNEL,
    TR_WORK_UPLOAD,
    TR_WORK_DOWNLOAD,
    TR_WORK_DEVICE_COPY,
    TR_WORK_MEMSET,
} tr_kind;

static inline bool tr_kind_is_work(tr_kind kind)
{
    return kind >= TR_WORK_KERNEL;
}

static inline bool tr_kind_is_call(tr_kind kind)
{
    return kind >= TR_CALL_LAUNCH && !tr_kind_is_work(kind);
}

/* A copy between the host and a device. */
static inline bool tr_kind_is_transfer(tr_kind kind)
{
    return kind == TR_WORK_UPLOAD || kind == TR_WORK_DOWNLOAD;
}

/* For a name such as "cudaMemcpyAsync" or "cuMemcpyHtoD_v2_ptds". TR_KIND_OTHER for a call that
 * neither issues work nor waits for any. */
tr_kind tr_kind_of_call(const char *name);

#endif
