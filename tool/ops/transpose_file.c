#include "tool/ops/transpose_file.h"

#include "backend/device.h"
#include "base/error.h"
#include "file/file.h"
#include "file/file_copy.h"
#include "tool/ops/host_share.h"

#define BATCH_RANGES 1024

typedef struct tiling {
    const tr_transpose_job *job;
    tr_host_share host;
    tr_transpose_shape tile; /* those at the edges fill only part of it */
    tr_transpose *transpose;
    tailrace_buffer *src;
    tailrace_buffer *dst;
    tailrace_file *spool; /* takes the result in place of a pipe; or NULL */
    size_t moved;
    size_t to_move;
} tiling;

/* Rows of bytes, in a file and in memory. */
typedef struct rectangle {
    tailrace_file *file;
    size_t offset;
    size_t file_pitch;
    char *address;
    size_t pitch;
    size_t width;
    size_t rows;
} rectangle;

static size_t square_root(size_t value)
{
    size_t root = 0;
    for (size_t bit = (size_t)1 << 31; bit > 0; bit /= 2) {
        if ((root + bit) * (root + bit) <= value)
            root += bit;
    }
    return root;
}

/* The least extent that cuts `length` into no more parts than `most` does. */
static size_t even_extent(size_t length, size_t most)
{
    return tr_divide_up(length, tr_divide_up(length, tr_max(most, 1)));
}

/* As square as the matrix allows, so that neither reads nor writes are short. */
static tr_transpose_shape choose_tile(tr_transpose_shape shape, size_t bytes)
{
    const size_t elements = bytes / shape.element_bytes;
    if (shape.rows * shape.columns <= elements)
        return shape;
    shape.columns =
        even_extent(shape.columns, elements / tr_min(shape.rows, square_root(elements)));
    shape.rows = even_extent(shape.rows, elements / shape.columns);
    return shape;
}

static tailrace_status move_rectangle(tiling *work, rectangle part, bool reading)
{
    if (part.width == part.file_pitch && part.width == part.pitch) {
        part.width *= part.rows;
        part.rows = 1;
    }
    const size_t piece_bytes = tr_host_share_piece(&work->host, part.file->seekable);
    for (size_t done = 0, total = part.width * part.rows; done < total;) {
        tailrace_file_range ranges[BATCH_RANGES];
        size_t count = 0;
        const size_t first = done;
        const size_t end = tr_min(first + piece_bytes, total);
        for (; done < end && count < BATCH_RANGES; done += ranges[count++].bytes) {
            const size_t row = done / part.width;
            const size_t column = done % part.width;
            ranges[count] = (tailrace_file_range){
                part.file, part.offset + row * part.file_pitch + column,
                part.address + row * part.pitch + column, tr_min(part.width - column, end - done)};
        }
        TR_TRY(
            (reading ? tailrace_file_read_batch : tailrace_file_write_batch)(ranges, count, NULL));
        work->moved += done - first;
        if (work->job->progress)
            work->job->progress(work->moved, work->to_move, NULL);
    }
    return TAILRACE_OK;
}

static tailrace_status transpose_tile(tiling *work, size_t row, size_t column)
{
    const tr_transpose_job *job = work->job;
    const tr_transpose_shape whole = job->shape;
    const size_t size = whole.element_bytes;
    const size_t rows = tr_min(work->tile.rows, whole.rows - row);
    const size_t columns = tr_min(work->tile.columns, whole.columns - column);
    const rectangle src = {.file = job->input,
                           .offset = job->input_offset + (row * whole.columns + column) * size,
                           .file_pitch = whole.columns * size,
                           .address = tailrace_buffer_host_address(work->src),
                           .pitch = work->tile.columns * size,
                           .width = columns * size,
                           .rows = rows};
    const rectangle dst = {.file = work->spool ? work->spool : job->output,
                           .offset = job->header_bytes + (column * whole.rows + row) * size,
                           .file_pitch = whole.rows * size,
                           .address = tailrace_buffer_host_address(work->dst),
                           .pitch = work->tile.rows * size,
                           .width = rows * size,
                           .rows = columns};
    TR_TRY(move_rectangle(work, src, true));
    TR_TRY(tr_transpose_run(work->transpose, dst.address, src.address));
    if (row == 0 && column == 0)
        TR_TRY(tailrace_file_write(dst.file, 0, job->header, job->header_bytes, NULL));
    return move_rectangle(work, dst, false);
}

static tailrace_status allocate_as(tiling *work, tailrace_memory_kind kind)
{
    const tailrace_buffer_options wanted = {.struct_size = sizeof wanted,
                                            .bytes = work->tile.rows * work->tile.columns *
                                                     work->tile.element_bytes,
                                            .kind = kind};
    TR_TRY(tailrace_buffer_create(&wanted, &work->src));
    return tailrace_buffer_create(&wanted, &work->dst);
}

/* Pageable memory serves every schedule but the managed one, so a refusal to pin is no failure. */
static tailrace_status allocate(tiling *work)
{
    const tailrace_status status = allocate_as(work, work->job->kind);
    if (status != TAILRACE_ERROR_OUT_OF_MEMORY || work->job->kind != TAILRACE_MEMORY_MAPPED)
        return status;
    tailrace_buffer_destroy(work->src);
    work->src = NULL;
    return allocate_as(work, TAILRACE_MEMORY_PAGEABLE);
}

/* Where the device's memory is the host's, it counts against both budgets. */
static tailrace_status set_up(tiling *work, size_t bytes)
{
    const tr_transpose_job *job = work->job;
    tailrace_device_info device;
    TR_TRY(tr_device_describe_current(NULL, &device));
    size_t for_tiles = work->host.data_bytes;
    size_t for_device = job->device_memory;
    if (tr_device_uses_host_memory(&device) && bytes > for_tiles / 4) {
        for_device = tr_min(for_device ? for_device : SIZE_MAX, for_tiles / 4);
        for_tiles -= for_device;
    }
    work->tile = choose_tile(job->shape, for_tiles / 2);
    TR_TRY(tr_transpose_create(work->tile, job->schedule, for_device, &work->transpose));
    TR_TRY(allocate(work));

    tailrace_file_info output = {.struct_size = sizeof output};
    TR_TRY(tailrace_file_describe(job->output, &output));
    if (output.seekable || work->tile.rows == job->shape.rows)
        return TAILRACE_OK;
    TR_TRY(tailrace_file_create_scratch(job->temp_folder, &work->spool));
    work->to_move += bytes;
    return tailrace_file_reserve(work->spool, job->header_bytes + bytes);
}

static tailrace_status transpose_tiles(tiling *work, size_t bytes, tr_transpose_job_report *report)
{
    const tr_transpose_job *job = work->job;
    if (bytes == 0)
        return tailrace_file_write(job->output, 0, job->header, job->header_bytes, NULL);
    TR_TRY(set_up(work, bytes));
    size_t chunks = 0;
    for (size_t column = 0; column < job->shape.columns; column += work->tile.columns) {
        for (size_t row = 0; row < job->shape.rows; row += work->tile.rows) {
            TR_TRY(transpose_tile(work, row, column));
            report->tiles++;
            report->pipeline = tr_transpose_report(work->transpose);
            chunks += report->pipeline.chunks;
        }
    }
    report->pipeline.chunks = chunks;
    return TAILRACE_OK;
}

tailrace_status tr_transpose_file(const tr_transpose_job *job, tr_transpose_job_report *report)
{
    size_t bytes;
    TR_TRY(tr_transpose_measure(job->shape, &bytes));
    *report = (tr_transpose_job_report){0};
    tiling work = {.job = job, .host = tr_host_share_of(job->host_memory), .to_move = 2 * bytes};
    tailrace_status status = transpose_tiles(&work, bytes, report);
    tr_transpose_destroy(work.transpose);
    tailrace_buffer_destroy(work.dst);
    tailrace_buffer_destroy(work.src);

    const tr_file_copy_request rest = {.dst = job->output,
                                       .src = work.spool,
                                       .bytes = job->header_bytes + bytes,
                                       .memory_bytes = work.host.piece_bytes,
                                       .progress = job->progress,
                                       .earlier_bytes = work.moved};
    if (status == TAILRACE_OK && work.spool)
        status = tr_file_copy(&rest, &bytes);
    tailrace_file_close(work.spool);
    return status;
}
