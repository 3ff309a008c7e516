#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "file/file.h"

char *fuzz_text(const uint8_t *data, size_t bytes)
{
    char *text = calloc(bytes + 1, 1);
    CHECK(text);
    return bytes > 0 ? memcpy(text, data, bytes) : text;
}

const char *fuzz_file(const uint8_t *data, size_t bytes)
{
    static int fd = -1;
    static tr_fd_path path;
    if (fd < 0) {
        fd = memfd_create("input", 0);
        path = tr_file_path_of(fd);
    }
    CHECK(pwrite(fd, data, bytes, 0) == (ssize_t)bytes && ftruncate(fd, (off_t)bytes) == 0);
    return path.text;
}

static const char *supply(void *source, size_t *length)
{
    fuzz_drip *drip = source;
    *length = tr_min(drip->bytes, 1 + drip->bytes % (sizeof drip->piece - 1));
    for (size_t i = 0; i < *length; i++)
        drip->piece[i] = (char)*drip->data++;
    drip->piece[*length] = '\0';
    drip->bytes -= *length;
    return drip->piece;
}

tr_scanner fuzz_scan(fuzz_drip *drip)
{
    return (tr_scanner){.supply = supply, .source = drip};
}

bool fuzz_accepted(tailrace_status status)
{
    CHECK(status == TAILRACE_OK || status == TAILRACE_ERROR_BAD_FILE ||
          status == TAILRACE_ERROR_UNSUPPORTED);
    return status == TAILRACE_OK;
}

static bool is_same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

void fuzz_check_same(const tr_catalog *a, const tr_catalog *b)
{
    CHECK(a->tensors.count == b->tensors.count && a->metadata.count == b->metadata.count);
    for (size_t i = 0; i < b->tensors.count; i++) {
        const tailrace_tensor *theirs = &b->tensors.items[i].tensor;
        const tr_stored_tensor *found = tr_catalog_find(a, theirs->name);
        CHECK(found);
        const tailrace_tensor *ours = &found->tensor;
        CHECK(ours->dtype == theirs->dtype && is_same_text(ours->descr, theirs->descr));
        CHECK(ours->bytes == theirs->bytes && ours->fortran_order == theirs->fortran_order);
        CHECK(ours->dimensions == theirs->dimensions);
        CHECK(memcmp(ours->shape, theirs->shape, ours->dimensions * sizeof(size_t)) == 0);
    }
    for (size_t i = 0; i < b->metadata.count; i++) {
        const tailrace_metadata *pair = &b->metadata.items[i];
        CHECK(is_same_text(tr_pairs_find(&a->metadata, pair->key), pair->value));
    }
}
