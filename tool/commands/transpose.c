/* tailrace transpose IN OUT */
#include "base/size.h"
#include "file/file_copy.h"
#include "tool/commands/array_file.h"
#include "tool/commands/budgets.h"
#include "tool/commands/commands.h"
#include "tool/commands/in_out.h"
#include "tool/commands/strategy.h"
#include "tool/common/progress.h"
#include "tool/common/text.h"
#include "tool/ops/host_share.h"
#include "tool/ops/transpose_file.h"

typedef struct job {
    tr_in_out files;
    tr_budgets budgets;
    tailrace_schedule schedule;
    tr_array_file array;
    tr_transpose_shape shape;
    size_t bytes;
    tr_transpose_job_report report;
} job;

enum {
    KEY_STRATEGY = TR_CLI_FIRST_KEY,
    KEY_DTYPE,
    KEY_SHAPE,
};

static const struct argp_option options[] = {
    {"strategy", KEY_STRATEGY, "NAME",
     .doc = "auto (the default), standard (copy, kernel, copy), depth-first, breadth-first, "
            "per-engine, zero-copy or managed"},
    {"dtype", KEY_DTYPE, "TYPE", .doc = TR_ARRAY_DTYPE_HELP},
    {"shape", KEY_SHAPE, "RxC", .doc = "A raw file's rows and columns"},
    TR_BUDGETS_OPTIONS,
    TR_IN_OUT_OPTIONS,
    {0},
};

static error_t parse(int key, char *value, struct argp_state *state)
{
    job *work = state->input;
    tr_npy *npy = &work->array.npy;
    switch (key) {
    case KEY_STRATEGY:
        if (!tr_strategy_find(value, &work->schedule))
            tr_cli_wrong_usage(state, "--strategy: %s", tailrace_last_error());
        return 0;
    case KEY_DTYPE:
        tr_array_file_parse_dtype(&work->array, value, state);
        return 0;
    case KEY_SHAPE:
        if (!tr_cli_parse_pair(value, &npy->shape[0], &npy->shape[1]))
            tr_cli_wrong_usage(state, "--shape is \"%s\": expected two counts such as 1080x1920",
                               value);
        npy->dimensions = 2;
        return 0;
    case ARGP_KEY_END:
        tr_in_out_parse(key, value, state);
        if ((npy->dimensions > 0) != (work->array.raw_dtype != NULL))
            tr_cli_wrong_usage(state, "a raw file needs both --dtype and --shape");
        return 0;
    case TR_KEY_DURABLE:
    case ARGP_KEY_ARG:
        return tr_in_out_parse(key, value, state);
    default:
        return tr_budgets_parse(&work->budgets, key, value, state);
    }
}

/* Tiles are not read in order, and a pipe's size must be known before anything is written. */
static bool inspect(job *work)
{
    tr_input *input = &work->files.input;
    const tr_npy *npy = &work->array.npy;
    if (!tr_array_file_open(&work->array, input, "--dtype and --shape"))
        return false;
    if (npy->dimensions != 2)
        return TR_CLI_FAIL(input->name, "the array is %zu-D, and only a 2-D one can be transposed",
                           npy->dimensions);
    work->shape = (tr_transpose_shape){npy->shape[0], npy->shape[1], npy->dtype.bytes};
    return tr_cli_check(input->name, tr_transpose_measure(work->shape, &work->bytes)) &&
           (input->is_file || tr_budgets_spool(&work->budgets, input, work->bytes)) &&
           tr_array_file_check_size(&work->array, input, work->bytes);
}

/* A matrix in Fortran order has the same bytes as its transpose in C order. */
static bool copy_as_it_is(job *work)
{
    tr_in_out *files = &work->files;
    const tr_file_copy_request data = {.dst = files->output.file,
                                       .dst_offset = work->array.result_header_bytes,
                                       .src = files->input.file,
                                       .src_offset = files->input.offset,
                                       .bytes = work->bytes,
                                       .memory_bytes =
                                           tr_host_share_of(work->budgets.host_memory).data_bytes,
                                       .progress = tr_progress_update};
    size_t copied;
    return tr_output_write(&files->output, work->array.result_header, data.dst_offset) &&
           tr_output_check(tr_file_copy(&data, &copied)) &&
           (copied == data.bytes ||
            TR_CLI_FAIL(files->input.name, "cut off while it was being read"));
}

static bool transpose(job *work)
{
    const tr_in_out *files = &work->files;
    const tr_transpose_job matrix = {.shape = work->shape,
                                     .input = files->input.file,
                                     .input_offset = files->input.offset,
                                     .output = files->output.file,
                                     .header = work->array.result_header,
                                     .header_bytes = work->array.result_header_bytes,
                                     .schedule = work->schedule,
                                     .kind = tr_strategy_memory(&files->device, work->schedule),
                                     .device_memory = work->budgets.device_memory,
                                     .host_memory = work->budgets.host_memory,
                                     .temp_folder = work->budgets.temp_folder,
                                     .progress = tr_progress_update};
    if (!tr_output_check(tr_transpose_file(&matrix, &work->report)))
        return false;
    if (work->report.tiles == 0) /* an empty matrix */
        work->report.pipeline.schedule =
            work->schedule ? work->schedule : tr_strategy_choose(&files->device);
    return true;
}

static bool run(void *state)
{
    job *work = state;
    tr_in_out *files = &work->files;
    if (!tr_budgets_settle(&work->budgets, &files->output) || !inspect(work) ||
        !tr_array_file_make_header(&work->array, (size_t[]){work->shape.columns, work->shape.rows},
                                   2) ||
        !tr_output_reserve(&files->output, work->array.result_header_bytes + work->bytes) ||
        !tr_in_out_start_device(files))
        return false;
    tr_progress_begin("Transposing %s", tr_format_size(work->bytes).text);
    return (work->array.npy.fortran_order ? copy_as_it_is(work) : transpose(work)) &&
           tr_output_commit(&files->output);
}

static void report_json(const void *state, tr_json *json)
{
    const job *work = state;
    const tailrace_pipeline_report *pipeline = &work->report.pipeline;
    tr_json_string(json, "dtype", tr_array_file_dtype(&work->array).text);
    tr_json_count(json, "element_bytes", work->shape.element_bytes);
    tr_json_count(json, "rows", work->shape.rows);
    tr_json_count(json, "columns", work->shape.columns);
    tr_json_count(json, "bytes", work->bytes);
    tr_json_string(json, "strategy",
                   work->array.npy.fortran_order ? NULL : tr_strategy_name(pipeline->schedule));
    tr_json_count(json, "tiles", work->report.tiles);
    tr_json_count(json, "chunks", pipeline->chunks);
    tr_json_count(json, "device_memory_bytes", pipeline->memory_bytes);
}

static void report_line(const void *state, double seconds, FILE *stream)
{
    const job *work = state;
    fprintf(stream, "Transposed %zu x %zu of ", work->shape.rows, work->shape.columns);
    tr_text_print(tr_array_file_dtype(&work->array).text, stream);
    fprintf(stream, " (%s) in %.3f s: ", tr_format_size(work->bytes).text, seconds);
    if (work->array.npy.fortran_order) {
        fputs("no kernel ran, as Fortran order is the transpose already", stream);
        return;
    }
    fprintf(stream, "%s, on ", tr_strategy_name(work->report.pipeline.schedule));
    tr_cli_device_print(work->files.device_number, &work->files.device, stream);
}

static void clean_up(void *state)
{
    tr_array_file_close(&((job *)state)->array);
}

int tr_transpose_main(int argc, char **argv)
{
    static const tr_in_out_command command = {
        .argp = {.options = options,
                 .parser = parse,
                 .args_doc = "IN OUT",
                 .doc = "Transpose a 2-D array whose elements have 1, 2, 4, 8 or 16 bytes.\v"
                        "IN is a .npy file, or a raw one with --dtype and --shape. OUT has the "
                        "same format, in C order, and appears only when whole. IN may be OUT, and "
                        "either may be - for a pipe.\n\n"
                        "Examples:\n"
                        "  tailrace transpose in.npy out.npy\n"
                        "  tailrace transpose --dtype u8 --shape 1080x1920 gray.raw - | sha256sum"},
        .run = run,
        .report_json = report_json,
        .report_line = report_line,
        .clean_up = clean_up,
    };
    job work = {0};
    return tr_in_out_main(&command, &work.files, argc, argv);
}
