#include "tool/bench/model_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/host.h"
#include "formats/safetensors.h"
#include "tool/bench/apart.h"
#include "tool/bench/race.h"
#include "tool/common/cli.h"

#define ELEMENT_BYTES 2

static size_t rows_of(const tr_model_file *model, size_t tensor)
{
    static const size_t sixteenths[TR_MODEL_TENSORS_PER_LAYER] = {0, 43, 43, 43, 0, 16, 16, 16, 16};
    return tr_max(model->width / 16 * sixteenths[tensor % TR_MODEL_TENSORS_PER_LAYER], 1);
}

size_t tr_model_tensor_bytes(const tr_model_file *model, size_t tensor)
{
    return rows_of(model, tensor) * model->width * ELEMENT_BYTES;
}

size_t tr_model_layer_bytes(const tr_model_file *model)
{
    size_t bytes = 0;
    for (size_t i = 0; i < TR_MODEL_TENSORS_PER_LAYER; i++)
        bytes += tr_model_tensor_bytes(model, i);
    return bytes;
}

size_t tr_model_largest_bytes(const tr_model_file *model)
{
    return tr_model_tensor_bytes(model, 1);
}

void tr_model_tensor_fill(const tr_model_file *model, size_t tensor, void *memory)
{
    tr_bench_fill_random(memory, tr_model_tensor_bytes(model, tensor), tensor + 1,
                         tr_host_get()->threads);
}

static bool write_header(tr_model_file *model, uint64_t *offsets)
{
    const size_t count = model->layers * TR_MODEL_TENSORS_PER_LAYER;
    tailrace_tensor tensors[TR_MODEL_MAX_TENSORS];
    char names[TR_MODEL_MAX_TENSORS][32];
    size_t shapes[TR_MODEL_MAX_TENSORS][2];
    for (size_t i = 0; i < count; i++) {
        snprintf(names[i], sizeof names[i], "weight.%zu", i);
        shapes[i][0] = rows_of(model, i);
        shapes[i][1] = model->width;
        tensors[i] = (tailrace_tensor){.name = names[i],
                                       .dtype = TAILRACE_DTYPE_BFLOAT16,
                                       .dimensions = 2,
                                       .shape = shapes[i],
                                       .bytes = tr_model_tensor_bytes(model, i)};
    }
    char *header;
    size_t bytes;
    if (!tr_cli_check(NULL,
                      tr_safetensors_write(tensors, count, NULL, 0, offsets, &header, &bytes)))
        return false;
    model->header_bytes = bytes;
    const bool written = tr_cli_check(NULL, tr_file_write_host(model->file, 0, header, bytes));
    free(header);
    return written;
}

static bool write_model(void *state)
{
    tr_model_file *model = state;
    uint64_t offsets[TR_MODEL_MAX_TENSORS] = {0};
    char *memory = malloc(tr_model_largest_bytes(model));
    bool well = (memory || TR_CLI_FAIL(NULL, "no memory to make a model in")) &&
                write_header(model, offsets);
    for (size_t i = 0; well && i < model->layers * TR_MODEL_TENSORS_PER_LAYER; i++) {
        tr_model_tensor_fill(model, i, memory);
        well = tr_cli_check(NULL, tr_file_write_host(model->file, offsets[i], memory,
                                                     tr_model_tensor_bytes(model, i)));
    }
    free(memory);
    return well && (fdatasync(model->file->fd) == 0 ||
                    TR_CLI_FAIL(model->file->name, "cannot write: %s", strerror(errno)));
}

bool tr_model_file_create(tr_model_file *model, const char *folder)
{
    if (!tr_cli_check(NULL, tailrace_file_create_scratch(folder, &model->file)))
        return false;
    model->path = tr_file_path_of(model->file->fd);
    return tr_apart_run((tr_apart){0}, write_model, model, sizeof *model);
}
