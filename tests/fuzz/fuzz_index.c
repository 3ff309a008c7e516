/* No shard that is accepted has a name that leaves the folder. */
#include <stdio.h>

#include "formats/shard_index.h"
#include "fuzz.h"

static void check_shard(const tr_shard_index *index, const char *name)
{
    char *framed;
    CHECK(*name && *name != '/' && asprintf(&framed, "/%s/", name) > 0);
    CHECK(!strstr(framed, "/../"));
    free(framed);
    size_t listed = 0;
    for (size_t i = 0; i < index->shards.count; i++)
        listed += strcmp(index->shards.items[i], name) == 0;
    CHECK(listed == 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz_drip drip = {.data = data, .bytes = bytes};
    tr_scanner scanner = fuzz_scan(&drip);
    tr_shard_index index = {0};
    const bool accepted = fuzz_accepted(tr_shard_index_parse(&scanner, &index));
    for (size_t i = 0; accepted && i < index.weight_map.count; i++)
        check_shard(&index, index.weight_map.items[i].value);
    tr_shard_index_free(&index);
    return 0;
}
