#include "cli/input.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/options.h"
#include "base/size.h"
#include "cli/cli.h"
#include "transfer/file.h"

bool tr_input_open(const char *path, tr_input *input)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    *input = (tr_input){.name = is_stdin ? "standard input" : path};
    if (!tr_cli_check(NULL, is_stdin ? tailrace_file_wrap(STDIN_FILENO, input->name, &input->file)
                                     : tailrace_file_open(path, &input->file)))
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
    if (input->memory)
        munmap(input->memory, input->memory_bytes);
    tailrace_file_close(input->file);
}

bool tr_input_read(tr_input *input, void *dst, size_t bytes, size_t *got)
{
    if (!tr_cli_check(NULL, tr_file_read_host(input->file, input->offset, dst, bytes, got)))
        return false;
    input->offset += *got;
    return true;
}

static bool grow_memory(tr_input *input, size_t bytes)
{
    void *memory = input->memory ? mremap(input->memory, input->memory_bytes, bytes, MREMAP_MAYMOVE)
                                 : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return TR_CLI_FAIL(input->name, "cannot allocate %s to read it into: %s",
                           tr_format_size(bytes).text, strerror(errno));
    if (tr_options_get()->huge_pages)
        madvise(memory, bytes, MADV_HUGEPAGE);
    input->memory = memory;
    input->memory_bytes = bytes;
    return true;
}

bool tr_input_measure_rest(tr_input *input, size_t expected)
{
    if (input->is_file) {
        input->rest_bytes = input->size - tr_min(input->offset, input->size);
        return true;
    }
    while (input->rest_bytes == input->memory_bytes && input->rest_bytes <= expected) {
        size_t got;
        if (!grow_memory(input, tr_min(tr_max(2 * input->memory_bytes, TR_MIB), expected + 1)) ||
            !tr_input_read(input, input->memory + input->rest_bytes,
                           input->memory_bytes - input->rest_bytes, &got))
            return false;
        input->rest_bytes += got;
    }
    return true;
}

static bool read_measured(tr_input *input, void *dst)
{
    size_t got;
    return tr_input_read(input, dst, input->rest_bytes, &got) &&
           (got == input->rest_bytes ||
            TR_CLI_FAIL(input->name, "cut off while it was being read"));
}

bool tr_input_load_rest(tr_input *input, void *place, void **rest)
{
    if (input->is_file && !place && !grow_memory(input, tr_max(input->rest_bytes, 1)))
        return false;
    *rest = place ? place : input->memory;
    if (input->is_file)
        return read_measured(input, *rest);
    if (place) {
        memcpy(place, input->memory, input->rest_bytes);
        munmap(input->memory, input->memory_bytes);
        input->memory = NULL;
    }
    return true;
}
