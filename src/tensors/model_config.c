#include "tensors/model_config.h"

#include <errno.h>
#include <string.h>

#include "file/access.h"
#include "file/handle.h"
#include "formats/scanner.h"

#define PIECE_BYTES (4 * TR_KIB)

typedef struct source {
    tailrace_file *file;
    uint64_t offset;
    tailrace_status status;
    char piece[PIECE_BYTES + 1];
} source;

static const char *supply(void *context, size_t *length)
{
    source *in = context;
    const tr_file_access next = {in->file, in->offset, in->piece, .bytes = PIECE_BYTES};
    *length = 0;
    if (in->status == TAILRACE_OK)
        in->status = tr_file_get(next, length);
    in->piece[*length] = '\0';
    const size_t skipped = in->offset == 0 ? tr_scan_mark_bytes(in->piece) : 0;
    in->offset += *length;
    *length -= skipped;
    return in->piece + skipped;
}

/* Python writes NaN and Infinity into these files, so strict JSON would not do. */
static void read_members(tr_scanner *json, tr_model_config *config)
{
    char key[TR_SCAN_MAX_KEY];
    while (tr_scan_member(json, key)) {
        config->for_transformers |= strcmp(key, "model_type") == 0;
        config->for_diffusers |= strcmp(key, "_class_name") == 0;
        if (strcmp(key, "transformers_weights") == 0 && tr_scan_peek(json) == '"')
            tr_scan_text(json, config->weights, sizeof config->weights);
        else
            tr_scan_skip(json);
    }
}

tailrace_status tr_model_config_read(const char *path, tr_model_config *config)
{
    *config = (tr_model_config){0};
    source in = {0};
    const tailrace_status status = tailrace_file_open(path, &in.file);
    if (status != TAILRACE_OK) {
        const int number = tailrace_last_errno();
        return number == ENOENT || number == EISDIR || number == EACCES ? TAILRACE_OK : status;
    }
    tr_scanner json = {.supply = supply, .source = &in};
    if (in.file->seekable && tr_scan_enter(&json, '{'))
        read_members(&json, config);
    if (json.state != TR_SCAN_GOOD)
        *config = (tr_model_config){0};
    tailrace_file_close(in.file);
    return in.status;
}
