#include "tool/common/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tool/common/cli.h"

#define SIGNALLED 128

static bool is_in_path(const char *name)
{
    for (const char *folder = getenv("PATH"); folder && *folder;) {
        size_t length = strcspn(folder, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s%s", (int)length, folder, length ? "/" : "", name);
        if (access(path, F_OK) == 0)
            return true;
        folder += length + (folder[length] == ':');
    }
    return false;
}

static int refuse(const char *name, int error)
{
    /* A folder of PATH that may not be searched gives EACCES for a command that is nowhere. */
    if (!strchr(name, '/') && (error == ENOENT || error == EACCES) && !is_in_path(name)) {
        tr_cli_error(name, "command not found");
        return TR_EXIT_NOT_FOUND;
    }
    tr_cli_error(name, "cannot run: %s", strerror(error));
    return error == ENOENT ? TR_EXIT_NOT_FOUND : TR_EXIT_CANNOT_RUN;
}

/* Returns only with an error number. */
static int execute(const tr_child *child)
{
    for (size_t i = 0; i < child->variable_count; i++) {
        if (setenv(child->variables[i].name, child->variables[i].value, true) != 0)
            return errno;
    }
    execvp(child->argv[0], child->argv);
    return errno;
}

int tr_child_become(const tr_child *child)
{
    fflush(NULL);
    return refuse(child->argv[0], execute(child));
}

/* The signal state that this process was given, and that the command must inherit. */
typedef struct inherited {
    sigset_t mask;
    struct sigaction on_child;
} inherited;

static inherited hold_signals(sigset_t *held)
{
    sigfillset(held);
    inherited before;
    sigprocmask(SIG_BLOCK, held, &before.mask);
    /* While SIGCHLD is ignored, no exit status is kept. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before.on_child);
    return before;
}

static void restore_signals(const inherited *before)
{
    sigaction(SIGCHLD, &before->on_child, NULL);
    sigprocmask(SIG_SETMASK, &before->mask, NULL);
}

/* Returns 0 once the command has started, or an error number. */
static int start(const tr_child *child, const inherited *before, pid_t *pid)
{
    int failure[2];
    if (pipe2(failure, O_CLOEXEC) != 0)
        return errno;
    pid_t parent = getpid();
    *pid = fork();
    int error = *pid < 0 ? errno : 0;
    if (*pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        restore_signals(before);
        error = getppid() == parent ? execute(child) : ESRCH;
        _exit(write(failure[1], &error, sizeof error) < 0 ? TR_EXIT_FAILED : TR_EXIT_CANNOT_RUN);
    }
    close(failure[1]);
    if (*pid > 0 && read(failure[0], &error, sizeof error) > 0)
        waitpid(*pid, NULL, 0);
    close(failure[0]);
    return error;
}

static bool needs_passing_on(const siginfo_t *signal, pid_t command)
{
    if (signal->si_signo == SIGCHLD)
        return false;
    if (signal->si_code != SI_KERNEL)
        return signal->si_pid != command;
    /* A terminal signals the whole group, except that only a session's leader hears it hang up. */
    return signal->si_signo == SIGALRM || (signal->si_signo == SIGHUP && getsid(0) == getpid()) ||
           getpgid(command) != getpgrp();
}

static void pass_on(const siginfo_t *signal, pid_t command)
{
    /* A command may start its own process group, as `timeout` does. Run directly, it would have led
     * the terminal's job and got the terminal's signals. */
    bool to_job = signal->si_code == SI_KERNEL || signal->si_signo == SIGCONT;
    if (signal->si_code == SI_QUEUE)
        sigqueue(command, signal->si_signo, signal->si_value);
    else if (to_job && signal->si_signo != SIGALRM && getpgid(command) == command)
        killpg(command, signal->si_signo);
    else
        kill(command, signal->si_signo);
}

/* Takes the signal's default action, whatever the mask and the disposition. */
static void take_default_action(int number)
{
    sigset_t only;
    sigset_t mask;
    struct sigaction action;
    sigemptyset(&only);
    sigaddset(&only, number);
    bool changed = sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &action) == 0;
    raise(number); /* while it is held, so that it merges with one that is pending */
    sigprocmask(SIG_UNBLOCK, &only, &mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (changed)
        sigaction(number, &action, NULL);
}

static tr_child_end wait_for(pid_t command, const sigset_t *held)
{
    int status = 0;
    for (;;) {
        /* As a container's first process, this one inherits orphans, and must reap them too. */
        pid_t changed = waitpid(-1, &status, WNOHANG | WUNTRACED);
        if (changed == command && !WIFSTOPPED(status))
            break;
        /* The shell waits for this process to stop. But whoever sent the command SIGSTOP may well
         * continue it alone. */
        if (changed == command && WSTOPSIG(status) != SIGSTOP)
            take_default_action(WSTOPSIG(status));
        siginfo_t signal;
        if (changed <= 0 && sigwaitinfo(held, &signal) > 0 && needs_passing_on(&signal, command))
            pass_on(&signal, command);
    }
    if (WIFSIGNALED(status))
        return (tr_child_end){true, SIGNALLED + WTERMSIG(status), WTERMSIG(status)};
    return (tr_child_end){.started = true, .status = WEXITSTATUS(status)};
}

/* Signals that were meant for the command must not interrupt the work that follows it. */
static void discard_pending(const sigset_t *held)
{
    while (sigtimedwait(held, NULL, &(struct timespec){0}) > 0)
        continue;
}

tr_child_end tr_child_run(const tr_child *child)
{
    fflush(NULL);
    sigset_t held;
    inherited before = hold_signals(&held);
    pid_t pid = 0;
    int error = start(child, &before, &pid);
    tr_child_end end =
        error ? (tr_child_end){.status = refuse(child->argv[0], error)} : wait_for(pid, &held);
    discard_pending(&held);
    restore_signals(&before);
    return end;
}

int tr_child_end_alike(tr_child_end end)
{
    if (end.signal) {
        fflush(NULL);
        prctl(PR_SET_DUMPABLE, 0); /* a core of this process would overwrite the command's */
        take_default_action(end.signal);
    }
    return end.status;
}
