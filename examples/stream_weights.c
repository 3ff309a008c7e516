/* Runs the layers of a model three times over, with room on the device for a third of them. */
#include <string.h>

#include "check.h"

#define LAYERS 12
#define LAYER_BYTES ((size_t)1 << 20)
#define PASSES 3

int main(void)
{
    /* In place of real weights, each layer is full of its own number. */
    static unsigned char model[LAYERS][LAYER_BYTES];
    tailrace_weight_range ranges[LAYERS];
    tailrace_weight_group groups[LAYERS];
    for (int layer = 0; layer < LAYERS; layer++) {
        memset(model[layer], layer, LAYER_BYTES);
        ranges[layer] = (tailrace_weight_range){.address = model[layer], .bytes = LAYER_BYTES};
        groups[layer] = (tailrace_weight_group){.ranges = &ranges[layer], .count = 1};
    }
    tailrace_weights_options options = {.struct_size = sizeof options,
                                        .groups = groups,
                                        .count = LAYERS,
                                        .device_bytes = sizeof model / 3};
    tailrace_weights *weights = NULL;
    check(tailrace_weights_create(&options, &weights));
    tailrace_stream *stream = NULL;
    check(tailrace_stream_create(NULL, &stream));

    int right = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        unsigned char seen[LAYERS];
        for (size_t layer = 0; layer < LAYERS; layer++) {
            void *on_device = NULL;
            check(tailrace_weights_acquire(weights, layer, stream, &on_device));
            /* The layer's kernels would be launched here. */
            check(tailrace_memcpy_async(&seen[layer], on_device, 1, stream));
            check(tailrace_weights_release(weights, layer, stream));
        }
        check(tailrace_stream_wait(stream));
        for (int layer = 0; layer < LAYERS; layer++)
            right += seen[layer] == layer;
    }

    tailrace_weights_info info = {.struct_size = sizeof info};
    check(tailrace_weights_describe(weights, &info));
    printf("%s%d of %d layers were right.\n", info.plan, right, PASSES * LAYERS);
    tailrace_weights_destroy(weights);
    tailrace_stream_destroy(stream);
    return right == PASSES * LAYERS ? EXIT_SUCCESS : EXIT_FAILURE;
}
