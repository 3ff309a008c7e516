#include "transform/loops.h"

#include <stdatomic.h>
#include <string.h>

#include "base/util.h"

static const tr_loops *const forms[] = {
#if defined(__x86_64__)
    &tr_loops_avx512,
    &tr_loops_avx2,
#elif defined(__aarch64__)
    &tr_loops_neon,
#endif
    &tr_loops_plain,
};

const tr_loops *tr_loops_like(const tr_copy_loop *copy_loop)
{
    for (size_t i = 0; i < TR_COUNT_OF(forms); i++) {
        if (strcmp(forms[i]->name, copy_loop->name) == 0)
            return forms[i];
    }
    return &tr_loops_plain;
}

const tr_loops *tr_loops_best(void)
{
    static _Atomic(const tr_loops *) best;
    if (!best)
        best = tr_loops_like(tr_copy_loop_best());
    return best;
}
