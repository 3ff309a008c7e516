#include "tool/bench/sort_floor.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/options.h"
#include "base/team.h"
#include "memory/pages.h"
#include "tool/bench/race.h"
#include "tool/bench/rival.h"
#include "tool/common/cli.h"

/* The same bytes are written over and over, so that the source is no limit. */
#define SOURCE_BYTES (8 * TR_MIB)

bool tr_floor_start_and_read(const char *path, size_t bytes)
{
    tr_cli_expect_one_stream();
    const tailrace_buffer *buffer = tr_bench_buffer(TAILRACE_MEMORY_DEVICE, bytes);
    tailrace_file *file;
    return buffer && tr_cli_check(NULL, tailrace_file_open(path, &file)) &&
           tr_cli_check(NULL, tailrace_file_read(file, 0, tailrace_buffer_device_address(buffer),
                                                 bytes, NULL));
}

static bool write_plainly(int fd, const char *source, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        const size_t start = done % SOURCE_BYTES;
        const ssize_t count =
            pwrite(fd, source + start, tr_min(SOURCE_BYTES - start, bytes - done), (off_t)done);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

typedef struct mapping {
    char *file;
    const char *source;
} mapping;

static void store_huge_page(void *context, size_t index)
{
    const mapping *both = context;
    const size_t offset = index * TR_HUGE_PAGE;
    memcpy(both->file + offset, both->source + offset % SOURCE_BYTES, TR_HUGE_PAGE);
    madvise(both->file + offset, TR_HUGE_PAGE, MADV_DONTNEED); /* cheaper now than at the end */
}

static bool write_mapped(int fd, const char *source, size_t bytes)
{
    char *file = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED)
        return false;
    madvise(file, bytes, MADV_HUGEPAGE);
    madvise(file, bytes, MADV_RANDOM);
    tr_team_run(store_huge_page, &(mapping){file, source}, bytes / TR_HUGE_PAGE, TR_MAX_THREADS);
    return munmap(file, bytes) == 0;
}

bool tr_floor_write(int fd, size_t bytes, bool mapped)
{
    void *source;
    if (!tr_cli_check(NULL, tr_pages_map(SOURCE_BYTES, &source)))
        return false;
    tr_bench_fill_random(source, SOURCE_BYTES, 1, TR_MAX_THREADS);
    const bool sized = fallocate(fd, 0, 0, (off_t)bytes) == 0 ||
                       (errno == EOPNOTSUPP && ftruncate(fd, (off_t)bytes) == 0);
    if (!sized || !(mapped ? write_mapped : write_plainly)(fd, source, bytes))
        return TR_CLI_FAIL(NULL, "cannot write a file to compare with: %s", strerror(errno));
    return true;
}
