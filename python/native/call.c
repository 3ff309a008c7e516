/* Running without the GIL, yet stopping for Ctrl-C and for the interpreter's exit.
 *
 * An interpreter that exits kills any other thread that asks for the GIL. A call's state is on its
 * thread's stack, where the team still works on it; so calls are stopped, and waited for, first. */
#include "native.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/thread.h"

/* Taking the GIL from a busy thread costs 5 ms. */
#define SIGNAL_CHECK_NS 50000000

/* A call that takes longer to stop is blocked: in a callback, or behind a stream. */
#define EXIT_WAIT_MS 3000

static atomic_size_t calls_running;
static _Thread_local size_t own_calls; /* a callback may start another */
static atomic_bool exiting;
static _Thread_local bool runs_the_exit;

bool tr_py_must_stop(void)
{
    return atomic_load(&exiting) && !runs_the_exit;
}

static void forget_other_threads(void)
{
    atomic_store(&calls_running, own_calls);
}

static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
}

bool tr_py_begin(tr_py_call *call, int device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    if (tr_py_must_stop()) {
        PyErr_SetNone(PyExc_SystemExit); /* which ends a thread without a word */
        return false;
    }
    own_calls++;
    atomic_fetch_add(&calls_running, 1);
    *call = (tr_py_call){.thread = PyEval_SaveThread(), .checked_ns = tr_now_ns()};
    if (device == TR_PY_ANY_DEVICE)
        return true;
    const tailrace_status status = tr_enter_device(device, &call->scope);
    call->has_scope = status == TAILRACE_OK;
    return call->has_scope || tr_py_end(call, status);
}

bool tr_py_end(tr_py_call *call, tailrace_status status)
{
    if (call->has_scope)
        tr_leave(&call->scope, status);
    PyEval_RestoreThread(call->thread);
    own_calls--;
    atomic_fetch_sub(&calls_running, 1);
    if (status == TAILRACE_OK && !PyErr_Occurred())
        return true;
    if (tr_py_must_stop())
        PyErr_SetNone(PyExc_SystemExit);
    tr_py_raise(status);
    return false;
}

/* Python runs signal handlers only on the main thread. */
static bool is_main_thread(void)
{
    return syscall(SYS_gettid) == getpid();
}

bool tr_py_progress(size_t done, size_t count, void *user)
{
    (void)done;
    (void)count;
    tr_py_call *call = user;
    if (tr_py_must_stop())
        return false;
    if (tr_now_ns() - call->checked_ns < SIGNAL_CHECK_NS || !is_main_thread())
        return true;
    PyEval_RestoreThread(call->thread);
    const bool go_on = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
    call->thread = PyEval_SaveThread();
    call->checked_ns = tr_now_ns();
    return go_on;
}

TR_PY_FUNCTION(stop_other_threads)
{
    runs_the_exit = true;
    atomic_store(&exiting, true);
    PyThreadState *thread = PyEval_SaveThread();
    for (int i = 0; i < EXIT_WAIT_MS && atomic_load(&calls_running) > own_calls; i++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

PyMethodDef tr_py_call_methods[] = {TR_PY_METHOD(stop_other_threads), {0}};
