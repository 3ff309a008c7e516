#include "tool/common/input.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/size.h"
#include "file/file.h"
#include "file/file_copy.h"
#include "tool/common/cli.h"
#include "tool/common/progress.h"

bool tr_input_open(const char *path, tr_input *input)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    *input = (tr_input){.name = is_stdin ? "standard input" : path};
    if (!tr_cli_check(NULL, is_stdin ? tailrace_file_wrap(STDIN_FILENO, input->name, &input->file)
                                     : tr_file_open_blocking(path, &input->file)))
        return false;
    input->fd = input->file->fd;
    input->is_file = input->file->seekable;
    if (!input->is_file || tr_cli_check(NULL, tr_file_size(input->file, &input->size)))
        return true;
    tr_input_close(input);
    return false;
}

void tr_input_close(tr_input *input)
{
    tailrace_file_close(input->file);
}

bool tr_input_read(tr_input *input, void *dst, size_t bytes, size_t *got)
{
    if (!tr_cli_check(NULL, tr_file_read_host(input->file, input->offset, dst, bytes, got)))
        return false;
    input->offset += *got;
    return true;
}

static tailrace_status create_in_memory(const char *name, tailrace_file **file)
{
    const int fd = memfd_create("tailrace", MFD_CLOEXEC);
    if (fd < 0)
        return tr_fail_file(errno, name, "cannot keep it in memory");
    const tailrace_status status = tailrace_file_wrap(fd, name, file);
    close(fd);
    return status;
}

bool tr_input_spool(tr_input *input, size_t expected, const char *folder, size_t memory_bytes)
{
    tr_file_copy_request rest = {.src = input->file,
                                 .src_offset = input->offset,
                                 .bytes = expected + 1,
                                 .memory_bytes = memory_bytes,
                                 .progress = tr_progress_update};
    if (!tr_cli_check(NULL, folder ? tailrace_file_create_scratch(folder, &rest.dst)
                                   : create_in_memory(input->name, &rest.dst)))
        return false;
    tr_progress_begin("Reading %s", tr_format_size(expected).text);
    size_t size;
    const bool spooled = tr_cli_check(NULL, tr_file_copy(&rest, &size));
    tailrace_file_close(input->file);
    *input = (tr_input){.name = input->name,
                        .file = rest.dst,
                        .fd = rest.dst->fd,
                        .is_file = true,
                        .spooled = true,
                        .size = size};
    return spooled;
}
