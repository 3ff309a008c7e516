#include "tool/bench/apart.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tool/common/cli.h"

#define MAX_PROCESSES 16

typedef struct meeting {
    pthread_barrier_t barrier;
    unsigned processes;
    char result[];
} meeting;

static meeting *shared;

void tr_apart_meet(void)
{
    if (shared && shared->processes > 1)
        pthread_barrier_wait(&shared->barrier);
}

static void keep_cores(unsigned cores)
{
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    for (size_t cpu = CPU_SETSIZE; cpu-- > 0 && (unsigned)CPU_COUNT(&cpus) > cores;)
        CPU_CLR(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

/* If one process fails, the others would wait at the barrier for ever, so they are killed. */
static bool wait_for_all(pid_t *children, size_t count, bool well)
{
    for (size_t left = count; left > 0; left--) {
        for (size_t i = 0; i < count && !well; i++) {
            if (children[i] > 0)
                kill(children[i], SIGKILL);
        }
        int status = 0;
        pid_t ended = wait(&status);
        for (size_t i = 0; i < count; i++)
            children[i] = children[i] == ended ? 0 : children[i];
        if (well && WIFSIGNALED(status))
            tr_cli_error(NULL, "a benchmark process ended with: %s", strsignal(WTERMSIG(status)));
        well = well && status == 0;
    }
    return well;
}

bool tr_apart_run(tr_apart apart, bool (*work)(void *state), void *state, size_t bytes)
{
    size_t mapped = sizeof *shared + bytes;
    void *memory = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return TR_CLI_FAIL(NULL, "cannot start the benchmark: %s", strerror(errno));
    shared = memory;
    shared->processes = (unsigned)tr_clamp(apart.processes, 1, MAX_PROCESSES);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, shared->processes);

    fflush(NULL);
    signal(SIGCHLD, SIG_DFL); /* if ignored, exit statuses would be lost */
    pid_t children[MAX_PROCESSES];
    size_t started = 0;
    for (; started < shared->processes && (children[started] = fork()) >= 0; started++) {
        if (children[started] > 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (apart.cores > 0)
            keep_cores(apart.cores);
        bool done = work(state);
        if (started == 0)
            memcpy(shared->result, state, bytes);
        _exit(done ? TR_EXIT_DONE : TR_EXIT_FAILED);
    }

    bool well = started == shared->processes ||
                TR_CLI_FAIL(NULL, "cannot start a benchmark process: %s", strerror(errno));
    well = wait_for_all(children, started, well);
    if (well)
        memcpy(state, shared->result, bytes);
    munmap(shared, mapped);
    shared = NULL;
    return well;
}
