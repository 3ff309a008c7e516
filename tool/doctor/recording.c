#include "tool/doctor/recording.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "tool/common/beside.h"
#include "tool/common/cli.h"

/* The driver says nothing of a module that it cannot load, so that is tried here. */
static bool find_recorder(char path[PATH_MAX])
{
    static const char missing[] = TR_RECORDER_PROBLEM;
    if (*missing)
        return TR_CLI_FAIL(NULL, "this build cannot record, as %s. It can still analyse a trace",
                           missing);
    if (!tr_beside_find("libtailrace-recorder.so", path))
        return false;
    if (!dlopen(path, RTLD_NOW | RTLD_LOCAL))
        return TR_CLI_FAIL(NULL, "cannot load the recorder: %s", dlerror());
    return true;
}

/* Its path is absolute, as the command may change its own folder. */
static bool make_folder(char folder[PATH_MAX])
{
    if (!tr_cli_check(NULL, tr_options_check()))
        return false;
    const char *parent = tr_options_get()->trace_dir;
    if (!*parent)
        parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = P_tmpdir;
    char pattern[PATH_MAX + 32];
    snprintf(pattern, sizeof pattern, "%s/tailrace-doctor-XXXXXX", parent);
    if (!mkdtemp(pattern) || !realpath(pattern, folder))
        return TR_CLI_FAIL(parent, "cannot make a folder for the traces: %s", strerror(errno));
    return true;
}

static int is_trace(const struct dirent *entry)
{
    const char *ending = strrchr(entry->d_name, '.');
    return ending && strcmp(ending, ".json") == 0;
}

static void list_traces(tr_recording *recording)
{
    struct dirent **entries = NULL;
    const int count = scandir(recording->folder, &entries, is_trace, versionsort);
    recording->traces = count > 0 ? calloc((size_t)count, sizeof(char *)) : NULL;
    for (int i = 0; i < count; i++) {
        if (recording->traces && asprintf(&recording->traces[recording->trace_count], "%s/%s",
                                          recording->folder, entries[i]->d_name) > 0)
            recording->trace_count++;
        free(entries[i]);
    }
    free(entries);
    if (count < 0 || (size_t)count != recording->trace_count)
        tr_cli_error(recording->folder, "cannot list the traces: %s", strerror(errno));
}

bool tr_recording_run(char *const *command, bool spare_stdout, tr_recording *recording)
{
    *recording = (tr_recording){.end.status = TR_EXIT_FAILED};
    char recorder[PATH_MAX];
    if (!find_recorder(recorder) || !make_folder(recording->folder))
        return false;

    const tr_child_variable variables[] = {
        {"CUDA_INJECTION64_PATH", recorder},
        {"TAILRACE_TRACE_DIR", recording->folder},
    };
    const int own_stdout = spare_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    if (own_stdout >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    recording->end = tr_child_run(&(tr_child){command, variables, TR_COUNT_OF(variables)});
    if (own_stdout >= 0) {
        dup2(own_stdout, STDOUT_FILENO);
        close(own_stdout);
    }

    list_traces(recording);
    if (recording->trace_count == 0)
        rmdir(recording->folder);
    return recording->end.started;
}

void tr_recording_free(tr_recording *recording)
{
    for (size_t i = 0; i < recording->trace_count; i++)
        free(recording->traces[i]);
    free(recording->traces);
}
