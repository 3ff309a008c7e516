/* tailrace sort IN OUT */
#include "ops/sort.h"

#include "base/size.h"
#include "cli/array_file.h"
#include "cli/budgets.h"
#include "cli/commands.h"
#include "cli/common/beside.h"
#include "cli/common/progress.h"
#include "cli/common/text.h"
#include "cli/conversion.h"

typedef struct job {
    tr_conversion files;
    tr_budgets budgets;
    bool flatten;
    tr_array_file array;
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
     .doc = "Sort an array of any shape into one dimension, as np.sort(a, axis=None) does"},
    TR_BUDGETS_OPTIONS,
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
    case ARGP_KEY_ARG:
    case ARGP_KEY_END:
        return tr_conversion_parse(key, value, state);
    default:
        return tr_budgets_parse(&work->budgets, key, value, state);
    }
}

/* The sort itself finds out whether a pipe has as much as it should. */
static bool measure(const job *work, size_t *bytes)
{
    const tr_input *input = &work->files.input;
    const tr_npy *npy = &work->array.npy;
    if (work->array.raw_dtype) {
        *bytes = input->is_file ? input->size : TR_SORT_TO_END;
        return true;
    }
    if (npy->dimensions != 1 && !work->flatten)
        return TR_CLI_FAIL(input->name,
                           "the array is %zu-D, and sorting along an axis is not supported: "
                           "--flatten sorts all of its elements into one dimension",
                           npy->dimensions);
    *bytes = npy->data_bytes;
    return !input->is_file || tr_array_file_check_size(&work->array, input, *bytes);
}

static bool plan(job *work, tr_sort_job *sort)
{
    tr_array_file *array = &work->array;
    tr_input *input = &work->files.input;
    const tr_npy_dtype *dtype = &array->npy.dtype;
    if (!tr_budgets_settle(&work->budgets, &work->files.output) ||
        !tr_array_file_open(array, input, "--dtype"))
        return false;
    *sort = (tr_sort_job){.input = input->file,
                          .input_offset = input->offset,
                          .output = work->files.output.file,
                          .device_memory = work->budgets.device_memory,
                          .host_memory = work->budgets.host_memory,
                          .temp_folder = work->budgets.temp_folder,
                          .progress = tr_progress_update};
    if (tr_sort_codec_find(dtype->kind, dtype->bytes, dtype->big_endian, &sort->codec) !=
        TAILRACE_OK)
        return TR_CLI_FAIL(input->name, "its dtype is %s, and %s", tr_array_file_dtype(array).text,
                           tailrace_last_error());
    if (!measure(work, &sort->bytes) ||
        !tr_array_file_make_header(array, &(size_t){sort->bytes / dtype->bytes}, 1))
        return false;
    sort->header = array->result_header;
    sort->header_bytes = array->result_header_bytes;
    return true;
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
    if (!tr_cli_check(NULL, tr_sort_create(&sort, &work->sort)) ||
        !tr_conversion_start_device(&work->files))
        return false;

    char path[PATH_MAX];
    const bool has_module = tr_sort_module_name && tr_sort_needs_module();
    return (!has_module || tr_beside_find(tr_sort_module_name, path)) &&
           tr_output_check(tr_sort_run(work->sort, has_module ? path : NULL, &work->report)) &&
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
    static const tr_converter converter = {
        .argp = {.options = options,
                 .parser = parse,
                 .args_doc = "IN OUT",
                 .doc =
                     "Sort an array of integers or floats of any size, as np.sort does.\v"
                     "IN is a .npy file, or a raw one with --dtype. OUT has the same format, and "
                     "appears only when whole. IN may be OUT, and either may be - for a pipe.\n\n"
                     "Examples:\n"
                     "  tailrace sort --flatten in.npy out.npy\n"
                     "  cat in.raw | tailrace sort --dtype u64 --host-memory 2G - out.raw"},
        .run = run,
        .report_json = report_json,
        .report_line = report_line,
        .clean_up = clean_up,
    };
    tr_cli_expect_one_stream();
    job work = {0};
    return tr_conversion_main(&converter, &work.files, argc, argv);
}
