#include "base/host.h"
#include "base/size.h"
#include "formats/dtype.h"
#include "tool/commands/load.h"
#include "tool/common/cli.h"
#include "tool/common/table.h"
#include "tool/common/text.h"

/* A table shows this many bytes of a text. --json has all of it. */
#define MAX_CELL 200
#define MAX_VALUE 60

static const struct {
    const char *name;
    const char *words;
} limits[] = {
    [TR_LOAD_LIMIT_PIPE] = {"pipe", "the pipe"},
    [TR_LOAD_LIMIT_STORAGE] = {"storage", "the storage"},
    [TR_LOAD_LIMIT_SET_UP] = {"set-up", "setting up"},
    [TR_LOAD_LIMIT_CPU] = {"cpu", "the CPU"},
    [TR_LOAD_LIMIT_LINK] = {"link", "the link"},
};

/* With these arguments, neither of the next two can fail. */

static tailrace_tensor chosen_tensor(const tr_load_input *input, size_t i)
{
    tailrace_tensor tensor = {.struct_size = sizeof tensor};
    tailrace_tensors_get(input->tensors, input->chosen[i], &tensor);
    return tensor;
}

static tailrace_tensors_info info_of(const tr_load_input *input)
{
    tailrace_tensors_info info = {.struct_size = sizeof info};
    tailrace_tensors_describe(input->tensors, &info);
    return info;
}

static const char *format_name(tailrace_format format)
{
    return format == TAILRACE_FORMAT_NPY ? "npy" : "safetensors";
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static double rate_of(const tr_load_facts *facts)
{
    return (double)facts->bytes / facts->seconds;
}

typedef struct cell {
    char text[MAX_CELL + sizeof "..."];
} cell;

/* A tab would start another cell, so it is spelt as the table spells other controls. */
static cell cell_of(const char *text, size_t most)
{
    static const char tab[] = "\\x09";
    cell made;
    size_t length = 0;
    while (*text && length + TR_UTF8_MAX_BYTES <= most) {
        uint32_t character;
        const size_t bytes = tr_utf8_decode(text, &character);
        const size_t shown = character == '\t' ? strlen(tab) : bytes;
        memcpy(made.text + length, character == '\t' ? tab : text, shown);
        length += shown;
        text += bytes;
    }
    snprintf(made.text + length, sizeof made.text - length, "%s", *text ? "..." : "");
    return made;
}

static void add_tensor_row(tr_table *table, const tailrace_tensor *tensor)
{
    char shape[TR_MAX_DIMENSIONS * sizeof " x 18446744073709551615"] = "scalar";
    for (size_t i = 0, length = 0; i < tensor->dimensions; i++)
        length += (size_t)snprintf(shape + length, sizeof shape - length, "%s%zu",
                                   i > 0 ? " x " : "", tensor->shape[i]);
    const char *dtype = tensor->dtype ? tailrace_dtype_name(tensor->dtype) : tensor->descr;
    tr_table_row(
        table, "%s\t%s\t%s%s\t%s", *tensor->name ? cell_of(tensor->name, MAX_CELL).text : "-",
        cell_of(dtype, MAX_VALUE).text, shape, tensor->fortran_order ? ", Fortran order" : "",
        tr_format_size(tensor->bytes).text);
}

static void print_input(const tr_load_input *input)
{
    const tailrace_tensors_info info = info_of(input);
    tr_text_print(input->path, stdout);
    printf(": %s, ", format_name(info.format));
    if (info.files != 1)
        printf("%zu shards, ", info.files);
    if (input->count < info.count)
        printf("%zu of ", input->count);
    printf("%zu tensor%s, %s\n", info.count, plural(info.count), tr_format_size(input->bytes).text);

    tr_table table = {.align = "lllr", .indent = 2};
    for (size_t i = 0; i < info.metadata_count; i++)
        tr_table_row(&table, "%s = %s", cell_of(info.metadata[i].key, MAX_VALUE).text,
                     cell_of(info.metadata[i].value, MAX_VALUE).text);
    tr_table_print(&table, stdout);
    for (size_t i = 0; i < input->count; i++) {
        const tailrace_tensor tensor = chosen_tensor(input, i);
        add_tensor_row(&table, &tensor);
    }
    tr_table_print(&table, stdout);
}

static void print_limit(const tr_load_facts *facts)
{
    const tr_load_limit limit = tr_load_judge(facts);
    const size_t threads = tr_host_get()->threads;
    printf("Limited by %s", limits[limit].words);
    if (limit == TR_LOAD_LIMIT_STORAGE)
        printf(": %s was not in the page cache",
               tr_format_size(tr_min(facts->cold_bytes, facts->bytes)).text);
    else if (limit == TR_LOAD_LIMIT_SET_UP)
        fputs(": the load is too small to show the machine's rate", stdout);
    else if (limit == TR_LOAD_LIMIT_CPU)
        printf(": %zu thread%s read the page cache at %.1f GB/s", threads, plural(threads),
               facts->steady_rate / 1e9);
    if (limit >= TR_LOAD_LIMIT_CPU && facts->link_rate > 0)
        printf("; pinned memory goes up at %.1f GB/s", facts->link_rate / 1e9);
    puts(".");
}

void tr_load_print(const tr_load *load)
{
    for (size_t i = 0; i < load->inputs.count; i++)
        print_input(&load->inputs.items[i]);
    if (load->list_only)
        return;
    printf("Loaded %s in %.3f s (%.1f GB/s), on ", tr_format_size(load->facts.bytes).text,
           load->facts.seconds, rate_of(&load->facts) / 1e9);
    tr_cli_device_print(load->device_number, &load->device, stdout);
    puts(".");
    if (load->device.backend == TAILRACE_BACKEND_CUDA)
        printf("Before that, CUDA took %.3f s to start.\n", load->start_seconds);
    print_limit(&load->facts);
    if (load->verify)
        puts("Verified: every byte on the device is the file's.");
}

static void tensor_json(tr_json *json, const tailrace_tensor *tensor)
{
    tr_json_object(json, NULL);
    tr_json_string(json, "name", tensor->name);
    tr_json_string(json, "dtype", tailrace_dtype_name(tensor->dtype));
    tr_json_string(json, "descr", tensor->descr);
    tr_json_array(json, "shape");
    for (size_t i = 0; i < tensor->dimensions; i++)
        tr_json_count(json, NULL, tensor->shape[i]);
    tr_json_close(json);
    tr_json_bool(json, "fortran_order", tensor->fortran_order);
    tr_json_count(json, "bytes", tensor->bytes);
    tr_json_close(json);
}

static void input_json(tr_json *json, const tr_load_input *input)
{
    const tailrace_tensors_info info = info_of(input);
    tr_json_object(json, NULL);
    tr_json_string(json, "path", input->path);
    tr_json_string(json, "format", format_name(info.format));
    tr_json_count(json, "files", info.files);
    tr_json_count(json, "bytes", input->bytes);
    tr_json_object(json, "metadata");
    for (size_t i = 0; i < info.metadata_count; i++)
        tr_json_string(json, info.metadata[i].key, info.metadata[i].value);
    tr_json_close(json);
    tr_json_array(json, "tensors");
    for (size_t i = 0; i < input->count; i++) {
        const tailrace_tensor tensor = chosen_tensor(input, i);
        tensor_json(json, &tensor);
    }
    tr_json_close(json);
    tr_json_close(json);
}

void tr_load_print_json(const tr_load *load)
{
    const tr_load_facts *facts = &load->facts;
    tr_json json = tr_json_begin(stdout);
    tr_json_array(&json, "inputs");
    for (size_t i = 0; i < load->inputs.count; i++)
        input_json(&json, &load->inputs.items[i]);
    tr_json_close(&json);
    tr_json_count(&json, "bytes", facts->bytes);
    if (!load->list_only) {
        tr_cli_device_json(&json, load->device_number, &load->device);
        tr_json_number(&json, "start_seconds", load->start_seconds);
        tr_json_number(&json, "seconds", facts->seconds);
        tr_json_number(&json, "bytes_per_second", rate_of(facts));
        tr_json_count(&json, "cold_bytes", facts->cold_bytes);
        tr_json_count(&json, "direct_bytes", facts->direct_bytes);
        tr_json_string(&json, "limited_by", limits[tr_load_judge(facts)].name);
        tr_json_bool(&json, "verified", load->verify);
    }
    tr_json_end(&json);
}
