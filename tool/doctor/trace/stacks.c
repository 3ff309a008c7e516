#include "tool/doctor/trace/stacks.h"

#include <stdio.h>

#include "tool/doctor/names.h"

/* The profiler cuts the folders of sys.path off a file's name, so libraries can be told only by
 * their names. These are the ones that stand between a user's line and a CUDA call. */
static const char libraries[] =
    " accelerate asyncio concurrent contextlib copy cupy deepspeed diffusers einops functools "
    "importlib lightning lightning_fabric lightning_utilities multiprocessing numba numpy peft "
    "pickle pytorch_lightning queue runpy safetensors sentence_transformers tailrace threading "
    "timm torch torch_geometric torchaudio torchmetrics torchvision tqdm transformers triton trl "
    "typing vllm weakref ";

static bool is_users(tr_source_line line)
{
    if (line.number <= 0 || tr_is_installed(line.file) ||
        (*line.file == '<' && !tr_starts_with(line.file, "<ipython-input")))
        return false;
    char package[32];
    snprintf(package, sizeof package, " %.*s ", (int)strcspn(line.file, "/."), line.file);
    return !strstr(libraries, package);
}

/* The number follows the last `mark`. */
static tr_source_line split(const char *text, char mark)
{
    const char *end = strrchr(text, mark);
    return end ? (tr_source_line){text, (int)(end - text), strtoll(end + 1, NULL, 10)}
               : (tr_source_line){0};
}

/* Inside the user's own function, the profiler tells only the line at which that starts. */
tr_source_line tr_stacks_line(const char *name, const char *caller)
{
    const tr_source_line function = split(name, '('), call = split(caller, ':');
    if (is_users(function))
        return function;
    return is_users(call) ? call : (tr_source_line){0};
}

/* Something that a thread is inside, until `end`. */
typedef struct scope {
    double end;
    uint32_t text; /* or TR_NONE */
} scope;

typedef struct thread {
    scope outermost;      /* operator */
    TR_LIST(scope) lines; /* the innermost last */
} thread;

static uint32_t text_at(scope open, double time)
{
    return time < open.end ? open.text : TR_NONE;
}

static uint32_t line_at(thread *own, double time)
{
    while (own->lines.count > 0 && own->lines.items[own->lines.count - 1].end <= time)
        own->lines.count--;
    return own->lines.count > 0 ? own->lines.items[own->lines.count - 1].text : TR_NONE;
}

/* Autograd's threads work for the line that started the backward pass. */
static void place_call(tr_trace *trace, const tr_event *call, thread *own, scope backward)
{
    tr_operands *operands = &trace->operands.items[call->correlation];
    const uint32_t site = text_at(own->outermost, call->start);
    uint32_t line = line_at(own, call->start);
    if (line == TR_NONE && site != TR_NONE &&
        tr_starts_with(tr_index_key(&trace->texts, site), "autograd::engine::"))
        line = text_at(backward, call->start);
    if (site != TR_NONE)
        operands->site = site;
    if (line != TR_NONE)
        operands->line = line;
}

static bool fold(tr_trace *trace, thread *threads)
{
    scope backward = {0, TR_NONE};
    for (size_t i = 0; i < trace->tracks.count; i++)
        threads[i].outermost.text = TR_NONE;
    size_t kept = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        const tr_event event = trace->events.items[i];
        thread *own = &threads[event.track];
        if (event.kind == TR_KIND_BACKWARD) {
            backward = (scope){event.end, line_at(own, event.start)};
        } else if (event.kind == TR_KIND_LINE) {
            line_at(own, event.start);
            if (!TR_LIST_ADD(own->lines, (scope){event.end, event.name}))
                return false;
        } else if (event.kind != TR_KIND_OPERATOR) {
            if (tr_kind_is_call(event.kind) && event.correlation != TR_NONE)
                place_call(trace, &event, own, backward);
            trace->events.items[kept++] = event;
        } else if (text_at(own->outermost, event.start) == TR_NONE) {
            own->outermost = (scope){event.end, event.name};
            trace->events.items[kept++] = event;
        }
    }
    trace->events.count = kept;
    return true;
}

bool tr_stacks_fold(tr_trace *trace)
{
    thread *threads = calloc(trace->tracks.count + 1, sizeof *threads);
    const bool has_memory = threads && fold(trace, threads);
    for (size_t i = 0; threads && i < trace->tracks.count; i++)
        free(threads[i].lines.items);
    free(threads);
    return has_memory;
}
