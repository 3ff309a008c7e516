#include "pipeline/trial.h"

#include <stdlib.h>

#include "kernels/builtin.h"
#include "pipeline/mix.h"
#include "sim/sim.h"

/* After each array. */
#define GUARD_BYTES 64

extern const tr_gpu_code tr_test_mix_code;

static void twin(const tailrace_launch *launch, tailrace_dim3 block)
{
    for (int64_t thread = 0; thread < MIX_BLOCK; thread++)
        mix_word(launch->argument, (int64_t)block.x * MIX_BLOCK + thread);
}

static tr_builtin kernel = TR_BUILTIN(tr_test_mix_code, "mix_words", twin);

static int launch_chunk(const tailrace_chunk *chunk, void *user)
{
    trial *t = user;
    int device = -1;
    assert_ok(tailrace_device_current(&device));
    assert_int_equal(chunk->device, device);
    assert_ptr_equal(chunk->cuda_stream, tailrace_stream_handle(chunk->stream));
    if (chunk->index == 0)
        t->launched_chunks = t->launched_elements = 0;
    assert_int_equal(chunk->index, t->launched_chunks++);
    assert_int_equal(chunk->first, t->launched_elements);
    assert_in_range(chunk->count, 1, t->count - chunk->first);
    assert_int_equal(chunk->inputs[0] == chunk->outputs[0], t->in_place);
    t->launched_elements += chunk->count;

    mix argument = {
        .field = chunk->inputs[0],
        .bytes = chunk->inputs[1],
        .result = chunk->outputs[0],
        .tags = chunk->outputs[1],
        .scratch = chunk->scratch,
        .field_pitch = (int64_t)(chunk->input_pitches[0] / sizeof(uint32_t)),
        .result_pitch = (int64_t)(chunk->output_pitches[0] / sizeof(uint32_t)),
        .first = (int64_t)chunk->first,
        .count = (int64_t)chunk->count,
        .total = (int64_t)t->count,
        .words = (int64_t)t->words,
        .layers = (int64_t)t->layers,
        .halo = (int64_t)t->halo,
        .periodic = t->periodic,
    };
    const tailrace_launch launch = {
        .struct_size = sizeof launch,
        .grid.x = (uint32_t)tr_divide_up(chunk->count * t->words * t->layers, MIX_BLOCK),
        .block.x = MIX_BLOCK,
        .argument = &argument,
        .argument_bytes = sizeof argument,
    };
    tailrace_status status = tr_builtin_launch(&kernel, &launch, chunk->stream);
    argument.second_launch = true;
    if (status == TAILRACE_OK)
        status = tr_builtin_launch(&kernel, &launch, chunk->stream);
    return status == TAILRACE_OK && t->hook ? t->hook(t, chunk) : (int)status;
}

static size_t guarded_bytes(const trial *t, size_t array)
{
    const size_t field = t->words * t->layers * sizeof(uint32_t);
    const size_t each[ARRAYS] = {field, sizeof(uint8_t), field, sizeof(uint64_t)};
    return t->count * each[array] + GUARD_BYTES;
}

static void *address_of(const trial *t, size_t array)
{
    void *host = tailrace_buffer_host_address(t->buffers[array]);
    return host ? host : tailrace_buffer_device_address(t->buffers[array]);
}

static size_t result_array(const trial *t)
{
    return t->in_place ? FIELD : RESULT;
}

void trial_open(trial *t)
{
    t->words = tr_max(t->words, 1);
    t->layers = tr_max(t->layers, 1);
    for (size_t i = 0; i < ARRAYS; i++) {
        t->buffers[i] =
            new_buffer(t->kinds[i] ? t->kinds[i] : TAILRACE_MEMORY_PAGEABLE, guarded_bytes(t, i));
        t->before[i] = random_bytes(guarded_bytes(t, i), 0);
    }
    const size_t element_bytes = t->words * sizeof(uint32_t);
    t->options = (tailrace_pipeline_options){
        .struct_size = sizeof t->options,
        .launch = launch_chunk,
        .inputs = {{element_bytes, t->halo, t->layers}, {.element_bytes = sizeof(uint8_t)}},
        .outputs = {{element_bytes, 0, t->layers}, {.element_bytes = sizeof(uint64_t)}},
        .periodic = t->periodic,
        .scratch_element_bytes = element_bytes * t->layers,
    };
    t->job = (tailrace_job){
        .struct_size = sizeof t->job,
        .count = t->count,
        .inputs = {address_of(t, FIELD), address_of(t, BYTES)},
        .outputs = {address_of(t, result_array(t)), address_of(t, TAGS)},
        .user = t,
    };
    trial_refill(t);
}

void trial_close(trial *t)
{
    for (size_t i = 0; i < ARRAYS; i++) {
        tailrace_buffer_destroy(t->buffers[i]);
        free(t->before[i]);
    }
}

/* A copy to the device may still be under way afterwards, which the run must wait for. */
void trial_refill(trial *t)
{
    for (size_t i = 0; i < ARRAYS; i++) {
        random_fill(t->before[i], guarded_bytes(t, i), random_next(&t->seed));
        assert_ok(tailrace_memcpy(address_of(t, i), t->before[i], guarded_bytes(t, i)));
    }
}

static uint32_t expected_word(const trial *t, size_t layer, size_t element, size_t word)
{
    const uint32_t *field = (const uint32_t *)t->before[FIELD] + layer * t->count * t->words;
    const int64_t count = (int64_t)t->count;
    uint32_t sum = (uint8_t)t->before[BYTES][element];
    for (int64_t at = (int64_t)(element - t->halo); at <= (int64_t)(element + t->halo); at++) {
        if (t->periodic || (at >= 0 && at < count))
            sum = sum * 31 + field[(size_t)((at % count + count) % count) * t->words + word];
    }
    return sum;
}

static void apply(const trial *t, size_t array, size_t done, void *contents)
{
    for (size_t element = 0; element < done; element++) {
        if (array == TAGS)
            ((uint64_t *)contents)[element] = element << 8 | (uint8_t)t->before[BYTES][element];
        for (size_t layer = 0; array == result_array(t) && layer < t->layers; layer++) {
            uint32_t *words = (uint32_t *)contents + (layer * t->count + element) * t->words;
            for (size_t word = 0; word < t->words; word++)
                words[word] = expected_word(t, layer, element, word);
        }
    }
}

void trial_check(const trial *t, size_t done)
{
    for (size_t i = 0; i < ARRAYS; i++) {
        const size_t bytes = guarded_bytes(t, i);
        char *expected = memcpy(random_bytes(bytes, 0), t->before[i], bytes);
        char *found = random_bytes(bytes, 0);
        apply(t, i, done, expected);
        assert_ok(tailrace_memcpy(found, address_of(t, i), bytes));
        assert_same(found, expected, bytes);
        free(found);
        free(expected);
    }
}

tailrace_pipeline *trial_pipeline(const trial *t)
{
    tailrace_pipeline *pipeline = NULL;
    assert_ok(tailrace_pipeline_create(&t->options, &pipeline));
    return pipeline;
}

tailrace_pipeline_report report_of(const tailrace_pipeline *pipeline)
{
    tailrace_pipeline_report report = {.struct_size = sizeof report};
    assert_ok(tailrace_pipeline_describe(pipeline, &report));
    return report;
}

tailrace_pipeline_report trial_run(trial *t, tailrace_pipeline *pipeline)
{
    trial_refill(t);
    assert_ok(tailrace_pipeline_run(pipeline, &t->job));
    trial_check(t, t->count);
    const tailrace_pipeline_report report = report_of(pipeline);
    assert_int_equal(t->launched_elements, t->count);
    assert_int_equal(report.elements_done, t->count);
    assert_int_equal(report.chunks, t->launched_chunks);
    return report;
}

tailrace_pipeline_report trial_run_once(trial *t)
{
    tailrace_pipeline *pipeline = trial_pipeline(t);
    const tailrace_pipeline_report report = trial_run(t, pipeline);
    tailrace_pipeline_destroy(pipeline);
    return report;
}

bool may_use_managed_memory(void)
{
    return current_device().backend == TAILRACE_BACKEND_HOST || sim_find();
}
