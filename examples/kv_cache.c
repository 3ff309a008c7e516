/* Swaps a request's blocks of a paged cache out to the host, and later back into other blocks. Each
 * swap is one call that only enqueues, however scattered the blocks are. */
#include <stdint.h>
#include <string.h>

#include "check.h"

#define BLOCK_BYTES ((size_t)16 << 10)
#define CACHE_BLOCKS 256
#define REQUEST_BLOCKS 4

static tailrace_buffer *new_cache(tailrace_memory_kind kind)
{
    tailrace_buffer_options options = {
        .struct_size = sizeof options, .bytes = CACHE_BLOCKS * BLOCK_BYTES, .kind = kind};
    tailrace_buffer *buffer = NULL;
    check(tailrace_buffer_create(&options, &buffer));
    return buffer;
}

static tailrace_status move_blocks(void *to, const int32_t *to_blocks, const void *from,
                                   const int32_t *from_blocks, tailrace_stream *stream)
{
    tailrace_rows_copy copy = {.struct_size = sizeof copy,
                               .width = BLOCK_BYTES,
                               .count = REQUEST_BLOCKS,
                               .dst = to,
                               .dst_rows = CACHE_BLOCKS,
                               .dst_indices = to_blocks,
                               .dst_index_bytes = sizeof *to_blocks,
                               .src = from,
                               .src_rows = CACHE_BLOCKS,
                               .src_indices = from_blocks,
                               .src_index_bytes = sizeof *from_blocks,
                               .non_blocking = true};
    tailrace_batch_options options = {.struct_size = sizeof options, .stream = stream};
    return tailrace_memcpy_rows(&copy, &options);
}

int main(void)
{
    tailrace_buffer *on_device = new_cache(TAILRACE_MEMORY_DEVICE);
    tailrace_buffer *on_host = new_cache(TAILRACE_MEMORY_PINNED);
    char *cache = tailrace_buffer_device_address(on_device);
    char *swap = tailrace_buffer_host_address(on_host);
    tailrace_stream *stream = NULL;
    check(tailrace_stream_create(NULL, &stream));

    /* In place of a model's keys and values, each block is full of its own number. */
    static unsigned char contents[CACHE_BLOCKS][BLOCK_BYTES];
    for (int block = 0; block < CACHE_BLOCKS; block++)
        memset(contents[block], block, BLOCK_BYTES);
    check(tailrace_memcpy_async(cache, contents, sizeof contents, stream));

    const int32_t before[REQUEST_BLOCKS] = {17, 3, 200, 41};
    const int32_t swapped[REQUEST_BLOCKS] = {9, 10, 64, 0};
    const int32_t after[REQUEST_BLOCKS] = {5, 130, 6, 255};
    check(move_blocks(swap, swapped, cache, before, stream));
    check(move_blocks(cache, after, swap, swapped, stream));

    check(tailrace_memcpy_async(contents, cache, sizeof contents, stream));
    int arrived = 0;
    for (int i = 0; i < REQUEST_BLOCKS; i++)
        arrived += memcmp(contents[after[i]], contents[before[i]], BLOCK_BYTES) == 0;
    printf("%d of %d blocks came back.\n", arrived, REQUEST_BLOCKS);

    tailrace_stream_destroy(stream);
    tailrace_buffer_destroy(on_host);
    tailrace_buffer_destroy(on_device);
    return arrived == REQUEST_BLOCKS ? EXIT_SUCCESS : EXIT_FAILURE;
}
