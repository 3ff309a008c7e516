/* A program for release 0.1.0, which passes each struct that starts with its size. test_c.py
 * defines SIZE_OF, to give either today's sizes or the release's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <tailrace/tailrace.h>

#define BYTES ((size_t)1 << 20)
#define ROW_BYTES 1024
#define ROWS (BYTES / ROW_BYTES)

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == TAILRACE_OK)
#define SIZED(type, ...)                                                                           \
    ((type *)at_page_end(&(type){.struct_size = SIZE_OF(type), __VA_ARGS__}, SIZE_OF(type)))

static unsigned char source[BYTES], result[BYTES];

static void expect(bool holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: %s. Last error: %s\n", line, condition, tailrace_last_error());
        exit(EXIT_FAILURE);
    }
}

/* A copy just before a page that cannot be touched, so that any access past its size crashes. */
static void *at_page_end(const void *value, size_t bytes)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return memcpy(pages + page - bytes, value, bytes);
}

static void expect_result(void)
{
    EXPECT(memcmp(result, source, BYTES) == 0);
    memset(result, 0, BYTES);
}

static void copy(void *device)
{
    tailrace_stream *stream;
    tailrace_event *event;
    OK(tailrace_stream_create(SIZED(tailrace_stream_options, .non_blocking = true), &stream));
    OK(tailrace_event_create(SIZED(tailrace_event_options, .untimed = true), &event));
    OK(tailrace_memcpy_async(device, source, BYTES, stream));
    OK(tailrace_event_record(event, stream));
    OK(tailrace_event_wait(event));

    tailrace_copy *download;
    bool done = false;
    OK(tailrace_copy_start(result, device, BYTES, stream, &download));
    OK(tailrace_copy_wait(download));
    OK(tailrace_copy_query(download, &done));
    EXPECT(done);
    tailrace_copy_destroy(download);
    expect_result();

    const tailrace_batch_options *batch = SIZED(tailrace_batch_options, .stream = stream);
    OK(tailrace_memcpy_batch(&(tailrace_copy_range){result, device, BYTES}, 1, batch));
    expect_result();
    const tailrace_nd_range range = {result,           device,          1, 1, (size_t[]){BYTES},
                                     (ptrdiff_t[]){1}, (ptrdiff_t[]){1}};
    OK(tailrace_memcpy_nd(&range, 1, batch));
    expect_result();
    OK(tailrace_memcpy_2d(result, ROW_BYTES, device, ROW_BYTES, ROW_BYTES, ROWS));
    expect_result();

    tailrace_route_stats *route = SIZED(tailrace_route_stats);
    uint64_t bytes = 0;
    for (tailrace_route each = 0; each <= TAILRACE_ROUTE_STREAM_BUSY; each++) {
        OK(tailrace_route_describe(each, route));
        bytes += route->bytes;
    }
    EXPECT(bytes >= BYTES);
    tailrace_event_destroy(event);
    tailrace_stream_destroy(stream);
}

static void write_and_read(void *device)
{
    tailrace_file *file;
    OK(tailrace_file_create("bytes", &file));
    OK(tailrace_file_write(file, 0, device, BYTES, NULL));
    OK(tailrace_file_commit(file, false));
    tailrace_file_close(file);

    tailrace_file_info *info = SIZED(tailrace_file_info);
    OK(tailrace_file_open("bytes", &file));
    OK(tailrace_file_describe(file, info));
    EXPECT(info->bytes == BYTES && info->seekable);
    OK(tailrace_file_read_batch(&(tailrace_file_range){file, 0, result, BYTES}, 1, NULL));
    expect_result();
    tailrace_file_close(file);
    EXPECT(tailrace_file_open("missing", &file) == TAILRACE_ERROR_IO);
}

/* An array of descriptions has the stride of the size that they state. */
static void save_and_load(const void *device)
{
    const size_t half[] = {ROWS / 2, ROW_BYTES};
    const tailrace_tensor *first =
        SIZED(tailrace_tensor, .name = "first", .dtype = TAILRACE_DTYPE_UINT8, .dimensions = 2,
              .shape = half, .bytes = BYTES / 2);
    const tailrace_tensor *second =
        SIZED(tailrace_tensor, .name = "second", .dtype = TAILRACE_DTYPE_INT8, .dimensions = 2,
              .shape = half, .bytes = BYTES / 2);
    char both[2 * SIZE_OF(tailrace_tensor)];
    memcpy(both, first, sizeof both / 2);
    memcpy(both + sizeof both / 2, second, sizeof both / 2);
    const void *addresses[] = {device, (const char *)device + BYTES / 2};
    const tailrace_batch_options *batch = SIZED(tailrace_batch_options);
    OK(tailrace_npy_save("first.npy", first, device, batch));
    OK(tailrace_safetensors_save("both.safetensors", at_page_end(both, sizeof both), addresses, 2,
                                 &(tailrace_metadata){"format", "pt"}, 1, batch));

    tailrace_tensors *tensors;
    tailrace_tensors_info *info = SIZED(tailrace_tensors_info);
    tailrace_tensor *tensor = SIZED(tailrace_tensor);
    size_t indices[2];
    OK(tailrace_tensors_open("both.safetensors", &tensors));
    OK(tailrace_tensors_describe(tensors, info));
    EXPECT(info->count == 2 && info->bytes == BYTES && info->metadata_count == 1);
    OK(tailrace_tensors_find(tensors, "first", &indices[0]));
    OK(tailrace_tensors_find(tensors, "second", &indices[1]));
    OK(tailrace_tensors_get(tensors, indices[1], tensor));
    EXPECT(tensor->dtype == TAILRACE_DTYPE_INT8 && tensor->shape[1] == ROW_BYTES);
    OK(tailrace_tensors_read(tensors, indices, (void *[]){result, result + BYTES / 2}, 2, batch));
    expect_result();
    tailrace_tensors_close(tensors);
}

static int copy_chunk(const tailrace_chunk *chunk, void *user)
{
    (void)user;
    return (int)tailrace_memcpy_async(chunk->outputs[0], chunk->inputs[0], chunk->count,
                                      chunk->stream);
}

static void run_pipeline(void)
{
    tailrace_pipeline *pipeline;
    OK(tailrace_pipeline_create(SIZED(tailrace_pipeline_options, .launch = copy_chunk,
                                      .inputs[0].element_bytes = 1, .outputs[0].element_bytes = 1,
                                      .chunk_elements = BYTES / 4),
                                &pipeline));
    const tailrace_job *job =
        SIZED(tailrace_job, .count = BYTES, .inputs[0] = source, .outputs[0] = result);
    tailrace_pipeline_report *report = SIZED(tailrace_pipeline_report);
    OK(tailrace_pipeline_run(pipeline, job));
    OK(tailrace_pipeline_describe(pipeline, report));
    EXPECT(report->elements_done == BYTES);
    expect_result();

    tailrace_comparison *comparison = SIZED(tailrace_comparison);
    OK(tailrace_pipeline_compare(pipeline, job, comparison));
    EXPECT(comparison->seconds[comparison->fastest] > 0);
    expect_result();
    tailrace_pipeline_destroy(pipeline);
}

static int copy_frame(const tailrace_frame_task *task, void *user)
{
    (void)user;
    return (int)tailrace_memcpy_async(task->output->planes[0].address,
                                      task->input->planes[0].address, BYTES, task->stream);
}

static void run_frames(void)
{
    const tailrace_plane plane = {.width = ROW_BYTES, .rows = ROWS};
    tailrace_frames *frames;
    tailrace_frame *input;
    const tailrace_frame *output;
    OK(tailrace_frames_create(
        SIZED(tailrace_frames_options, .input[0] = plane, .output[0] = plane, .launch = copy_frame),
        &frames));
    OK(tailrace_frames_acquire(frames, -1, &input));
    memcpy(input->planes[0].address, source, BYTES);
    input->tag = 7;
    OK(tailrace_frames_submit(frames, input));
    OK(tailrace_frames_receive(frames, -1, &output));
    EXPECT(output->tag == 7 && memcmp(output->planes[0].address, source, BYTES) == 0);
    OK(tailrace_frames_release(frames, output));

    tailrace_frames_stats *stats = SIZED(tailrace_frames_stats);
    OK(tailrace_frames_describe(frames, stats));
    EXPECT(stats->received == 1);
    tailrace_frames_destroy(frames);
}

static void copy_row(const tailrace_launch *launch, tailrace_dim3 block)
{
    const unsigned char *device = *(unsigned char *const *)launch->argument;
    memcpy(result + block.x * ROW_BYTES, device + block.x * ROW_BYTES, ROW_BYTES);
}

static void launch_twin(void *device)
{
    tailrace_kernel *kernel;
    OK(tailrace_kernel_create(SIZED(tailrace_kernel_options, .twin = copy_row), &kernel));
    OK(tailrace_kernel_launch(kernel,
                              SIZED(tailrace_launch, .grid.x = ROWS, .block.x = 1,
                                    .argument = &device, .argument_bytes = sizeof device),
                              NULL));
    OK(tailrace_device_wait());
    expect_result();
    tailrace_kernel_destroy(kernel);
}

int main(void)
{
    for (size_t i = 0; i < BYTES; i++)
        source[i] = (unsigned char)rand();
    OK(tailrace_option_set("threads", "2"));
    tailrace_device_info *gpu = SIZED(tailrace_device_info);
    OK(tailrace_device_describe(0, gpu));

    tailrace_buffer *buffer;
    tailrace_buffer_info *info = SIZED(tailrace_buffer_info);
    tailrace_pool_stats *pool = SIZED(tailrace_pool_stats);
    OK(tailrace_buffer_create(
        SIZED(tailrace_buffer_options, .bytes = BYTES, .kind = TAILRACE_MEMORY_DEVICE), &buffer));
    OK(tailrace_buffer_describe(buffer, info));
    OK(tailrace_pool_describe(TAILRACE_POOL_DEVICE, pool));
    EXPECT(info->bytes == BYTES && pool->used_bytes >= BYTES);

    void *device = tailrace_buffer_device_address(buffer);
    copy(device);
    write_and_read(device);
    save_and_load(device);
    run_pipeline();
    run_frames();
    if (gpu->backend == TAILRACE_BACKEND_HOST)
        launch_twin(device);
    tailrace_buffer_destroy(buffer);
    puts("all is well");
}
