/* What is read can be written, and is then read as the same. */
#include "formats/npy_tensor.h"
#include "fuzz.h"

static bool read_array(const void *file, size_t bytes, tr_catalog *catalog)
{
    tr_npy array;
    return fuzz_accepted(tr_npy_parse(file, bytes, &array)) &&
           fuzz_accepted(tr_npy_add_to_catalog(&array, catalog)) &&
           fuzz_accepted(tr_catalog_index(catalog));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    tr_catalog first = {0}, second = {0};
    /* The new header may be longer, and leave less room for the data. */
    if (read_array(data, bytes, &first) && first.tensors.items->tensor.bytes < PTRDIFF_MAX / 2) {
        char *header;
        size_t length;
        CHECK(tr_npy_write_tensor(&first.tensors.items->tensor, &header, &length) == TAILRACE_OK);
        CHECK(read_array(header, length, &second));
        fuzz_check_same(&first, &second);
        free(header);
    }
    tr_catalog_free(&first);
    tr_catalog_free(&second);
    return 0;
}
