/* Code in streams: host functions and twins. */
#include "work.h"

typedef struct host_call {
    void (*function)(void *);
    void *argument;
} host_call;

static void call_host(void *data)
{
    const host_call *call = data;
    call->function(call->argument);
}

static tr_cu_result launch_host(void *handle, void (*function)(void *), void *argument)
{
    tr_sim_stream *stream;
    SIM_TRY(function ? tr_sim_stream_use(handle, &stream) : TR_CU_INVALID_VALUE);
    host_call call = {function, argument};
    tr_sim_enqueue(stream, tr_sim_work_create(SIM_HOST_FUNCTION, call_host, &call, sizeof call));
    return TR_CU_SUCCESS;
}

tr_cu_result tr_sim_launch_twin(void *handle, void (*twin)(void *), const void *data, size_t bytes)
{
    tr_sim_stream *stream;
    SIM_TRY(tr_sim_stream_use(handle ? handle : TR_CU_STREAM_LEGACY, &stream));
    if (stream->object.context != tr_sim_current_context())
        return TR_CU_INVALID_HANDLE;

    tr_sim.counters.twins_launched++;
    tr_sim_work *work = tr_sim_work_create(SIM_TWIN, twin, data, bytes);
    work->uses_managed = !tr_sim.profile->concurrent_managed;
    tr_sim_mark mark = tr_sim_enqueue(stream, work);
    return tr_sim.launch_blocking ? tr_sim_wait(mark) : TR_CU_SUCCESS;
}

tr_cu_result simLaunchTwin(void *handle, void (*twin)(void *), const void *data, size_t bytes)
{
    SIM_ENTER(SIM_IN_CONTEXT);
    if (!twin || (!data && bytes > 0))
        return TR_CU_INVALID_VALUE;
    return tr_sim_launch_twin(handle, twin, data, bytes);
}

/* clang-format off */
SIM_ENTRY_PAIR(cuLaunchHostFunc, _ptsz, SIM_HEALTHY,
               (void *stream, void (*function)(void *), void *argument),
               launch_host(SIM_OR_DEFAULT(stream), function, argument))
/* clang-format on */
