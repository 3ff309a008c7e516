#include "tool/common/output.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "file/file.h"
#include "tool/common/cli.h"

static tr_temporary temporary = {.folder = -1};

static void remove_temporary_and_die(int number)
{
    tr_temporary_remove(&temporary);
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_signals(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE,
                                SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGABRT};
    for (size_t i = 0; i < TR_COUNT_OF(fatal); i++) {
        struct sigaction old;
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &(struct sigaction){.sa_handler = remove_temporary_and_die}, NULL);
    }
    /* Past `ulimit -f`, let the write fail instead of the process. */
    signal(SIGXFSZ, SIG_IGN);
}

bool tr_output_check(tailrace_status status)
{
    return (status != TAILRACE_ERROR_IO || tailrace_last_errno() != EPIPE) &&
           tr_cli_check(NULL, status);
}

bool tr_output_open(const char *path, int input_fd, tr_output *output)
{
    handle_signals();
    const bool is_dash = strcmp(path, "-") == 0;
    *output = (tr_output){.name = is_dash ? "standard output" : path};
    if (!tr_output_check(is_dash ? tailrace_file_wrap(STDOUT_FILENO, output->name, &output->file)
                                 : tr_file_create(path, input_fd, &temporary, &output->file)))
        return false;
    output->file->is_stdout |= is_dash;
    output->is_stdout = output->file->is_stdout;
    if (!isatty(output->file->fd))
        return true;
    tr_output_close(output);
    return TR_CLI_FAIL(output->name, "is a terminal, and the output is binary data");
}

bool tr_output_reserve(tr_output *output, size_t bytes)
{
    return tr_output_check(tailrace_file_reserve(output->file, bytes));
}

bool tr_output_write(tr_output *output, const void *data, size_t bytes)
{
    output->offset += bytes;
    return tr_output_check(tr_file_write_host(output->file, output->offset - bytes, data, bytes));
}

bool tr_output_commit(tr_output *output)
{
    return tr_output_check(tailrace_file_commit(output->file, output->durable));
}

void tr_output_close(tr_output *output)
{
    tailrace_file_close(output->file);
    output->file = NULL;
}
