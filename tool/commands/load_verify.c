/* The file is read into ordinary memory, so that the bytes to compare with never cross the link. */
#include <tailrace/copy.h>

#include "tensors/tensors.h"
#include "tool/commands/load.h"
#include "tool/common/cli.h"
#include "tool/common/progress.h"

typedef struct comparison {
    const tr_load_input *input;
    char *loaded, *stored;
    size_t done;
} comparison;

static bool compare_tensor(comparison *c, const tr_stored_tensor *stored, const char *address)
{
    const size_t bytes = stored->tensor.bytes;
    for (size_t offset = 0; offset < bytes; offset += TR_TENSORS_PART_BYTES) {
        const size_t part = tr_min(bytes - offset, TR_TENSORS_PART_BYTES);
        if (!tr_cli_check(NULL, tailrace_memcpy(c->loaded, address + offset, part)) ||
            !tr_cli_check(NULL,
                          tr_tensors_read_part(c->input->tensors, stored, offset, c->stored, part)))
            return false;
        if (memcmp(c->loaded, c->stored, part) != 0) {
            size_t same = 0;
            while (c->loaded[same] == c->stored[same])
                same++;
            return TR_CLI_FAIL(c->input->path,
                               "tensor " TR_NAME " on the device differs from the file at byte %zu",
                               stored->tensor.name, offset + same);
        }
        c->done += part;
        tr_progress_update(c->done, c->input->bytes, NULL);
    }
    return true;
}

bool tr_load_verify(const tr_load_input *input)
{
    char *memory = malloc(2 * TR_TENSORS_PART_BYTES);
    if (!memory)
        return TR_CLI_FAIL(input->path, "no memory to verify it in");
    comparison c = {.input = input, .loaded = memory, .stored = memory + TR_TENSORS_PART_BYTES};
    bool same = true;
    for (size_t i = 0; i < input->count && same; i++)
        same = compare_tensor(&c, &input->tensors->catalog.tensors.items[input->chosen[i]],
                              input->addresses[i]);
    free(memory);
    return same;
}
