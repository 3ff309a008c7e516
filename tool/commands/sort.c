/* tailrace sort IN OUT */
#include "tool/ops/sort.h"

#include "base/size.h"
#include "tool/commands/array_file.h"
#include "tool/commands/budgets.h"
#include "tool/commands/commands.h"
#include "tool/commands/in_out.h"
#include "tool/common/progress.h"
#include "tool/common/text.h"
#include "tool/ops/sort_rows.h"

typedef struct job {
    tr_in_out files;
    tr_budgets budgets;
    bool flatten;
    tr_array_file array;
    size_t rows; /* that are sorted apart */
    tr_sort *sort;
    tr_sort_report report;
} job;

enum {
    KEY_DTYPE = TR_CLI_FIRST_KEY,
    KEY_FLATTEN,
};

static const struct argp_option options[] = {
    {"dtype", KEY_DTYPE, "TYPE", .doc = TR_ARRAY_DTYPE_HELP},
    {"flatten", KEY_FLATTEN,
     .doc = "Sort all elements into one dimension, as np.sort(a, axis=None) does"},
    TR_BUDGETS_OPTIONS,
    TR_IN_OUT_OPTIONS,
    {0},
};

static error_t parse(int key, char *value, struct argp_state *state)
{
    job *work = state->input;
    switch (key) {
    case KEY_DTYPE:
        tr_array_file_parse_dtype(&work->array, value, state);
        return 0;
    case KEY_FLATTEN:
        work->flatten = true;
        return 0;
    case TR_KEY_DURABLE:
    case ARGP_KEY_ARG:
    case ARGP_KEY_END:
        return tr_in_out_parse(key, value, state);
    default:
        return tr_budgets_parse(&work->budgets, key, value, state);
    }
}

/* Fortran order is C order too, if no more than one axis is longer than 1. */
static bool has_scattered_rows(const tr_npy *npy)
{
    size_t long_axes = 0;
    for (size_t i = 0; i < npy->dimensions; i++)
        long_axes += npy->shape[i] > 1;
    return npy->fortran_order && long_axes > 1 && npy->data_bytes > 0;
}

/* As np.sort, along the last axis. */
static bool find_rows(const job *work, size_t *row_bytes)
{
    const char *name = work->files.input.name;
    const tr_npy *npy = &work->array.npy;
    if (npy->dimensions == 0)
        return TR_CLI_FAIL(name, "the array is 0-D, and has no axis to sort along: --flatten "
                                 "makes it 1-D");
    if (has_scattered_rows(npy))
        return TR_CLI_FAIL(name, "the array is in Fortran order, whose rows cannot be sorted: save "
                                 "np.ascontiguousarray(a), or sort all elements with --flatten");
    const size_t bytes = npy->shape[npy->dimensions - 1] * npy->dtype.bytes;
    *row_bytes = bytes < npy->data_bytes ? bytes : 0;
    return true;
}

/* The sort itself checks the length of a pipe. But rows are written as soon as they are sorted, so
 * a pipe of rows is read to its end and checked first. */
static bool measure(job *work, tr_sort_job *sort)
{
    tr_input *input = &work->files.input;
    tr_array_file *array = &work->array;
    const tr_npy *npy = &array->npy;
    if (array->raw_dtype) {
        sort->bytes = input->is_file ? input->size : TR_SORT_TO_END;
        return true;
    }
    sort->bytes = npy->data_bytes;
    if (!work->flatten && !find_rows(work, &sort->row_bytes))
        return false;
    if (sort->row_bytes && !input->is_file && !tr_budgets_spool(&work->budgets, input, sort->bytes))
        return false;
    if (input->is_file && !tr_array_file_check_size(array, input, sort->bytes))
        return false;
    return work->flatten
               ? tr_array_file_make_header(array, &(size_t){sort->bytes / npy->dtype.bytes}, 1)
               : tr_array_file_make_header(array, npy->shape, npy->dimensions);
}

static bool plan(job *work, tr_sort_job *sort)
{
    tr_array_file *array = &work->array;
    tr_input *input = &work->files.input;
    const tr_npy_dtype *dtype = &array->npy.dtype;
    if (!tr_budgets_settle(&work->budgets, &work->files.output) ||
        !tr_array_file_open(array, input, "--dtype"))
        return false;
    *sort = (tr_sort_job){.output = work->files.output.file,
                          .device_memory = work->budgets.device_memory,
                          .temp_folder = work->budgets.temp_folder,
                          .progress = tr_progress_update};
    if (tr_sort_codec_find(dtype->kind, dtype->bytes, dtype->big_endian, &sort->codec) !=
        TAILRACE_OK)
        return TR_CLI_FAIL(input->name, "its dtype is %s, and %s", tr_array_file_dtype(array).text,
                           tailrace_last_error());
    if (!measure(work, sort))
        return false;
    sort->input = input->file;
    sort->input_offset = input->offset;
    sort->host_memory = work->budgets.host_memory;
    sort->header = array->result_header;
    sort->header_bytes = array->result_header_bytes;
    work->rows = sort->row_bytes ? sort->bytes / sort->row_bytes : 1;
    return true;
}

static bool sort_on_device(job *work, const tr_sort_job *sort)
{
    return tr_cli_check(NULL, tr_sort_create(sort, &work->sort)) &&
           tr_in_out_start_device(&work->files) &&
           tr_output_check(tr_sort_run(work->sort, &work->report));
}

/* Short rows need no device. It is started all the same, since the report names it and a missing
 * one that was asked for is an error. */
static bool sort_short_rows(job *work, const tr_sort_job *sort)
{
    return tr_in_out_start_device(&work->files) &&
           tr_output_check(tr_sort_short_rows(sort, &work->report));
}

static bool run(void *state)
{
    job *work = state;
    tr_sort_job sort;
    if (!plan(work, &sort))
        return false;
    if (sort.bytes == TR_SORT_TO_END)
        tr_progress_begin("Sorting");
    else
        tr_progress_begin("Sorting %s", tr_format_size(sort.bytes).text);
    return (tr_sort_rows_are_short(&sort) ? sort_short_rows : sort_on_device)(work, &sort) &&
           tr_output_commit(&work->files.output);
}

static void report_json(const void *state, tr_json *json)
{
    const job *work = state;
    const tr_sort_report *report = &work->report;
    tr_json_string(json, "dtype", tr_array_file_dtype(&work->array).text);
    tr_json_count(json, "element_bytes", work->array.npy.dtype.bytes);
    tr_json_count(json, "count", report->count);
    tr_json_count(json, "bytes", report->count * work->array.npy.dtype.bytes);
    tr_json_count(json, "rows", work->rows);
    tr_json_count(json, "runs", report->runs);
    tr_json_count(json, "merges", report->merges);
    tr_json_count(json, "device_memory_bytes", report->device_memory_bytes);
    tr_json_count(json, "spilled_bytes", report->spilled_bytes);
    tr_json_number(json, "read_seconds", report->read_seconds);
    tr_json_number(json, "write_seconds", report->write_seconds);
}

static void report_line(const void *state, double seconds, FILE *stream)
{
    const job *work = state;
    const tr_sort_report *report = &work->report;
    fprintf(stream, "Sorted %zu of ", report->count);
    tr_text_print(tr_array_file_dtype(&work->array).text, stream);
    fprintf(stream, " (%s) in %.3f s, of which %.3f reading and %.3f writing: ",
            tr_format_size(report->count * work->array.npy.dtype.bytes).text, seconds,
            report->read_seconds, report->write_seconds);
    if (report->runs == 0) {
        fprintf(stream, "%zu short rows, on the CPU", work->rows);
        return;
    }
    if (work->rows > 1)
        fprintf(stream, "%zu rows, each %s", work->rows, report->runs > 1 ? "in " : "");
    if (report->runs > 1)
        fprintf(stream, "%zu runs, %s spilled, on ", report->runs,
                tr_format_size(report->spilled_bytes).text);
    else
        fputs("all at once, on ", stream);
    tr_cli_device_print(work->files.device_number, &work->files.device, stream);
}

static void clean_up(void *state)
{
    job *work = state;
    tr_sort_destroy(work->sort);
    tr_array_file_close(&work->array);
}

int tr_sort_main(int argc, char **argv)
{
    static const tr_in_out_command command = {
        .argp = {.options = options,
                 .parser = parse,
                 .args_doc = "IN OUT",
                 .doc =
                     "Sort an array of integers or floats of any size along its last axis, as "
                     "np.sort does.\v"
                     "IN is a .npy file, or a raw one with --dtype. OUT has the same format, and "
                     "appears only when whole. IN may be OUT, and either may be - for a pipe.\n\n"
                     "Examples:\n"
                     "  tailrace sort in.npy out.npy\n"
                     "  cat in.raw | tailrace sort --dtype u64 --host-memory 2G - out.raw"},
        .run = run,
        .report_json = report_json,
        .report_line = report_line,
        .clean_up = clean_up,
    };
    tr_cli_expect_one_stream();
    job work = {0};
    return tr_in_out_main(&command, &work.files, argc, argv);
}
