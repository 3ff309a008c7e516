/* The trials' kernel, shared by the GPU code and its twin. A thread makes one word of the result.
 * It takes two launches, and passes through scratch between them. */
#ifndef TR_TESTS_PIPELINE_MIX_H
#define TR_TESTS_PIPELINE_MIX_H

#include "kernels/portable.h"

#define MIX_BLOCK 256

typedef struct mix {
    const uint32_t *field; /* with a halo and layers */
    const uint8_t *bytes;
    uint32_t *result;
    uint64_t *tags;
    uint32_t *scratch;
    int64_t field_pitch; /* in words */
    int64_t result_pitch;
    int64_t first;
    int64_t count;
    int64_t total;
    int64_t words; /* in an element */
    int64_t layers;
    int64_t halo;
    bool periodic;
    bool second_launch;
} mix;

TR_ON_EITHER_SIDE void mix_word(const mix *m, int64_t thread)
{
    const int64_t layer = thread / (m->count * m->words);
    const int64_t word = thread % (m->count * m->words);
    const int64_t element = word / m->words;
    if (layer >= m->layers)
        return;
    if (m->second_launch) {
        m->result[layer * m->result_pitch + word] = m->scratch[thread];
        if (layer == 0 && word % m->words == 0)
            m->tags[element] = (uint64_t)(m->first + element) << 8 | m->bytes[element];
        return;
    }
    uint32_t sum = m->bytes[element];
    for (int64_t step = -m->halo; step <= m->halo; step++) {
        const int64_t neighbour = m->first + element + step;
        if (m->periodic || (neighbour >= 0 && neighbour < m->total))
            sum = sum * 31 + m->field[layer * m->field_pitch + word + step * m->words];
    }
    m->scratch[thread] = sum;
}

#endif
