/* Counts, sizes and pairs, as options and flags spell them. */
#include <errno.h>

#include "base/size.h"
#include "fuzz.h"
#include "tool/common/cli.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_text(data, bytes);
    size_t count, size, again;
    const bool is_size = tr_parse_size(text, &size);
    if (tr_parse_count(text, &count)) {
        errno = 0;
        CHECK(count == strtoull(text, NULL, 10) && errno == 0);
        CHECK(is_size && size == count);
    }
    /* What is printed can be typed again, up to its rounding. */
    if (is_size && size < 1024 * 1024 * TR_GIB) {
        CHECK(tr_parse_size(tr_format_size(size).text, &again));
        CHECK(tr_max(size, again) - tr_min(size, again) <= size / 10);
    }
    tr_cli_parse_pair(text, &count, &size);
    free(text);
    return 0;
}
