#include "tool/doctor/recorder/operands.h"

#include <inttypes.h>
#include <pthread.h>

#include "tool/doctor/index.h"
#include "tool/doctor/recorder/cupti_library.h"
#include "tool/doctor/recorder/trace_file.h"

typedef struct operands {
    uint32_t correlation;
    uint32_t stream; /* CUPTI's number for it, or TR_NONE */
    uint32_t line;   /* or TR_NONE */
    CUevent event;   /* or NULL */
} operands;

typedef TR_LIST(operands) operands_list;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static operands_list pending;

static uint32_t number_of(CUstream stream, bool per_thread, CUcontext context)
{
    if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
        per_thread = stream == CU_STREAM_PER_THREAD;
        stream = NULL;
    }
    /* Any other stream may belong to a context that is not the current one. */
    uint32_t number;
    const CUptiResult result = tr_cupti.cuptiGetStreamIdEx(stream ? NULL : context, stream,
                                                           per_thread && !stream, &number);
    return result == CUPTI_SUCCESS ? number : TR_NONE;
}

/* Every form of a function, the runtime's too, starts with the parameters of the driver's first. */
static operands read_operands(tr_kind kind, bool per_thread, const CUpti_CallbackData *call)
{
    operands found = {call->correlationId, TR_NONE, TR_NONE, NULL};
    if (kind == TR_CALL_RECORD_EVENT) {
        const cuEventRecord_params *given = call->functionParams;
        found.stream = number_of(given->hStream, per_thread, call->context);
        found.event = given->hEvent;
    } else if (kind == TR_CALL_STREAM_AWAITS_EVENT) {
        const cuStreamWaitEvent_params *given = call->functionParams;
        found.stream = number_of(given->hStream, per_thread, call->context);
        found.event = given->hEvent;
    } else if (kind == TR_CALL_WAIT_STREAM) {
        const cuStreamSynchronize_params *given = call->functionParams;
        found.stream = number_of(given->hStream, per_thread, call->context);
    } else if (kind == TR_CALL_WAIT_EVENT) {
        const cuEventSynchronize_params *given = call->functionParams;
        found.event = given->hEvent;
    }
    return found;
}

void tr_operands_note(tr_kind kind, bool per_thread, uint32_t line, const CUpti_CallbackData *call)
{
    if (line == TR_NONE && !tr_operands_needed(kind))
        return;
    operands found = read_operands(kind, per_thread, call);
    found.line = line;
    pthread_mutex_lock(&lock);
    (void)TR_LIST_ADD(pending, found);
    pthread_mutex_unlock(&lock);
}

void tr_operands_write(FILE *file)
{
    pthread_mutex_lock(&lock);
    const operands_list batch = pending;
    pending = (operands_list){0};
    pthread_mutex_unlock(&lock);

    for (size_t i = 0; i < batch.count; i++) {
        const operands *one = &batch.items[i];
        fprintf(file, TR_METADATA("cuda_call") "\"correlation\":%" PRIu32, one->correlation);
        if (one->stream != TR_NONE)
            fprintf(file, ",\"stream\":%" PRIu32, one->stream);
        if (one->line != TR_NONE)
            fprintf(file, ",\"lineId\":%" PRIu32, one->line);
        if (one->event)
            fprintf(file, ",\"event\":%" PRIuPTR, (uintptr_t)one->event);
        fputs("}}", file);
    }
    free(batch.items);
}
