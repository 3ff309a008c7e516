/* A whole file, of any format: what is accepted lies inside it. No shard is opened. */
#include "fuzz.h"
#include "tensors/header.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    tailrace_file *file;
    tr_header header;
    CHECK(tailrace_file_open(fuzz_file(data, bytes), &file) == TAILRACE_OK);
    if (fuzz_accepted(tr_header_read(file, NULL, &header))) {
        uint64_t end = header.bytes;
        for (size_t i = 0; i < header.catalog.tensors.count; i++) {
            const tr_stored_tensor *stored = &header.catalog.tensors.items[i];
            CHECK(stored->offset == end && stored->tensor.bytes <= bytes);
            CHECK(!header.swap_unit || stored->tensor.bytes % header.swap_unit == 0);
            end += stored->tensor.bytes;
        }
        CHECK(header.kind == TR_HEADER_SAFETENSORS ? end == bytes : end <= bytes);
    }
    tr_header_free(&header);
    tailrace_file_close(file);
    return 0;
}
