/* The JSON of a header. What is read can be written, and is then read as the same. */
#include "formats/safetensors.h"
#include "fuzz.h"

static void write_and_compare(const tr_catalog *first, uint64_t data_bytes)
{
    const size_t count = first->tensors.count;
    tailrace_tensor *tensors = calloc(count + 1, sizeof *tensors);
    uint64_t *offsets = calloc(count + 1, sizeof *offsets);
    CHECK(tensors && offsets);
    for (size_t i = 0; i < count; i++)
        tensors[i] = first->tensors.items[i].tensor;
    char *header;
    size_t length;
    CHECK(tr_safetensors_write(tensors, count, first->metadata.items, first->metadata.count,
                               offsets, &header, &length) == TAILRACE_OK);

    tr_scanner scanner =
        tr_scan_memory(header + TR_SAFETENSORS_PREFIX_BYTES, tr_safetensors_json_bytes(header));
    tr_catalog second = {0};
    uint64_t bytes_again;
    CHECK(tr_safetensors_parse(&scanner, &second, &bytes_again) == TAILRACE_OK);
    CHECK(bytes_again == data_bytes);
    fuzz_check_same(first, &second);
    tr_catalog_free(&second);
    free(header);
    free(offsets);
    free(tensors);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz_drip drip = {.data = data, .bytes = bytes};
    tr_scanner scanner = fuzz_scan(&drip);
    tr_catalog catalog = {0};
    uint64_t data_bytes;
    if (fuzz_accepted(tr_safetensors_parse(&scanner, &catalog, &data_bytes)))
        write_and_compare(&catalog, data_bytes);
    tr_catalog_free(&catalog);
    return 0;
}
