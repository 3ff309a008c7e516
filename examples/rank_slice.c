/* Loads one rank's columns of a float32 matrix to the GPU, as bfloat16. The other columns are not
 * kept anywhere, and only the narrow type crosses the link. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <tailrace/tailrace.h>

#include "check.h"

#define PATH "rank_slice.safetensors"
#define ROWS ((size_t)64)
#define COLUMNS ((size_t)256)
#define RANK 3
#define SHARE (COLUMNS / 8)

static void save_matrix(void)
{
    static float values[ROWS][COLUMNS];
    for (size_t i = 0; i < ROWS * COLUMNS; i++)
        values[i / COLUMNS][i % COLUMNS] = (float)(i % COLUMNS);
    const tailrace_tensor matrix = {.struct_size = sizeof matrix,
                                    .name = "weight",
                                    .dtype = TAILRACE_DTYPE_FLOAT32,
                                    .dimensions = 2,
                                    .shape = (size_t[]){ROWS, COLUMNS},
                                    .bytes = sizeof values};
    check(tailrace_safetensors_save(PATH, &matrix, (const void *[]){values}, 1, NULL, 0, NULL));
}

int main(void)
{
    save_matrix();
    tailrace_tensors *model;
    check(tailrace_tensors_open(PATH, &model));
    remove(PATH);

    uint16_t share[ROWS][SHARE];
    const tailrace_buffer_options memory = {
        .struct_size = sizeof memory, .bytes = sizeof share, .kind = TAILRACE_MEMORY_DEVICE};
    tailrace_buffer *buffer;
    check(tailrace_buffer_create(&memory, &buffer));

    tailrace_tensor_part part = {.struct_size = sizeof part,
                                 .dst = tailrace_buffer_device_address(buffer),
                                 .start = (size_t[]){0, RANK * SHARE},
                                 .shape = (size_t[]){ROWS, SHARE},
                                 .dtype = TAILRACE_DTYPE_BFLOAT16};
    check(tailrace_tensors_find(model, "weight", &part.index));
    check(tailrace_tensors_read_parts(model, &part, 1, NULL));

    /* A bfloat16 is the upper half of a float32, and each value is the number of its column. */
    check(tailrace_memcpy(share, part.dst, sizeof share));
    float last;
    memcpy(&last, &(uint32_t){(uint32_t)share[ROWS - 1][SHARE - 1] << 16}, sizeof last);
    printf("rank %d has the columns up to %.0f\n", RANK, (double)last);

    tailrace_buffer_destroy(buffer);
    tailrace_tensors_close(model);
    return (size_t)last == (RANK + 1) * SHARE - 1 ? 0 : 1;
}
