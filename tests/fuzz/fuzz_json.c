/* Where pieces end makes no difference, and the forgiving scanner takes all strict JSON. */
#include "formats/strict_json.h"
#include "fuzz.h"

static tailrace_status skip_member(tr_strict *in, const char *key, void *context)
{
    (void)key;
    (void)context;
    return tr_strict_skip(in);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *text = fuzz_text(data, bytes);
    tr_scanner whole = tr_scan_memory(text, bytes);
    tr_scanner dripped = fuzz_scan(&(fuzz_drip){.data = data, .bytes = bytes});
    const tailrace_status status = tr_strict_document(&whole, skip_member, NULL);
    CHECK(tr_strict_document(&dripped, skip_member, NULL) == status);

    whole = tr_scan_memory(text, bytes);
    dripped = fuzz_scan(&(fuzz_drip){.data = data, .bytes = bytes});
    tr_scan_skip(&whole);
    tr_scan_skip(&dripped);
    CHECK(whole.state == dripped.state && tr_scan_offset(&whole) == tr_scan_offset(&dripped));
    if (fuzz_accepted(status))
        CHECK(whole.state == TR_SCAN_GOOD && tr_scan_is_at_end(&whole));
    free(text);
    return 0;
}
