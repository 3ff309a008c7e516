#include "tool/bench/churn.h"

#include "base/options.h"
#include "base/team.h"
#include "kernels/builtin.h"

/* Odd, so that no number of rounds loses a bit. */
#define FACTOR 1664525U

#define SHARE_WORDS (TR_CHURN_BYTES / sizeof(uint32_t))
#define TASK_WORDS (TR_HUGE_PAGE / sizeof(uint32_t))

extern const tr_gpu_code tr_churn_code;

static void twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    const tr_churn_argument churn = *(const tr_churn_argument *)launch->argument;
    const size_t first = (size_t)block.x * TR_CHURN_BLOCK * SHARE_WORDS;
    const size_t end = tr_min(first + TR_CHURN_BLOCK * SHARE_WORDS, churn.count * SHARE_WORDS);
    const uint32_t *from = churn.src;
    uint32_t *to = churn.dst;
    for (uint32_t round = 0; round < churn.rounds; round++, from = to) {
        for (size_t i = first; i < end; i++)
            to[i] = from[i] * churn.factor + churn.term;
    }
}

tailrace_status tr_churn_enqueue(const tr_churn *churn, void *dst, const void *src, size_t bytes,
                                 tailrace_stream *stream)
{
    const tr_churn_argument argument = {
        dst, src, bytes / TR_CHURN_BYTES, churn->rounds, FACTOR, churn->term,
    };
    static tr_builtin kernel = TR_BUILTIN(tr_churn_code, "tr_churn", twin);
    const size_t blocks = tr_divide_up(argument.count, TR_CHURN_BLOCK);
    return tr_builtin_launch(&kernel, TR_BLOCKS(blocks, TR_CHURN_BLOCK, &argument), stream);
}

/* All rounds together are one step, with another factor and term. */
typedef struct checking {
    const uint32_t *dst;
    const uint32_t *src;
    size_t words;
    uint32_t factor;
    uint32_t term;
    atomic_bool wrong;
} checking;

static void check_part(void *context, size_t part)
{
    checking *check = context;
    const size_t end = tr_min((part + 1) * TASK_WORDS, check->words);
    uint32_t difference = 0;
    for (size_t i = part * TASK_WORDS; i < end; i++)
        difference |= check->dst[i] ^ (check->src[i] * check->factor + check->term);
    if (difference)
        atomic_store(&check->wrong, true);
}

bool tr_churn_check(const tr_churn *churn, const void *dst, const void *src, size_t bytes)
{
    checking check = {dst, src, bytes / sizeof(uint32_t), 1, 0, false};
    for (uint32_t round = 0; round < churn->rounds; round++) {
        check.factor *= FACTOR;
        check.term = check.term * FACTOR + churn->term;
    }
    tr_team_run(check_part, &check, tr_divide_up(check.words, TASK_WORDS), TR_MAX_THREADS);
    return !atomic_load(&check.wrong);
}
