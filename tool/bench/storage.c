#include "tool/bench/storage.h"

#include <fcntl.h>
#include <stdlib.h>

#include "file/file.h"

#define SAMPLES 16

/* /tmp is often in memory, where nothing is cold. */
const char *tr_bench_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

/* Only a file that was opened at its full size can tell what is cached. */
bool tr_bench_evict(const tailrace_file *file)
{
    tailrace_file *again;
    uint64_t bytes;
    if (tr_file_size(file, &bytes) != TAILRACE_OK ||
        posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED) != 0 ||
        tailrace_file_open(tr_file_path_of(file->fd).text, &again) != TAILRACE_OK)
        return false;
    bool is_cold = true;
    for (size_t i = 0; i < SAMPLES; i++)
        is_cold = is_cold && tr_file_is_cold(again, bytes / SAMPLES * i);
    tailrace_file_close(again);
    return is_cold;
}
