/* tailrace frames --filter NAME IN OUT: one thread reads frames into a ring, and the main thread
 * writes what comes out. */
#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "file/file.h"
#include "tool/commands/commands.h"
#include "tool/commands/in_out.h"
#include "tool/commands/video_file.h"
#include "tool/common/progress.h"
#include "tool/ops/filter.h"

#define MAX_DEPTH 4
/* Fewer frames are kept in flight where their inputs would take more than this. */
#define RING_BYTES (512 * TR_MIB)

typedef struct job {
    tr_in_out files;
    const char *filter_name;
    tr_filter_kind kind;
    bool has_format;

    tr_video_file video;
    tr_filter *filter;
    tailrace_frames *ring;
    /* The header of each frame in the ring, indexed by the frame's tag. */
    tr_video_line lines[MAX_DEPTH];
    bool input_broken;
    tailrace_frames_stats stats;
} job;

enum {
    KEY_FILTER = TR_CLI_FIRST_KEY,
    KEY_SIZE,
    KEY_PIXEL_FORMAT,
};

static const struct argp_option options[] = {
    {"filter", KEY_FILTER, "NAME", .doc = "copy, gray, blur or sobel"},
    {"size", KEY_SIZE, "WxH", .doc = "The width and height of raw frames"},
    {"pixel-format", KEY_PIXEL_FORMAT, "NAME",
     .doc = "That of raw frames, as ffmpeg names it: yuv420p, yuv422p10le, nv12, gray, rgb24, rgba "
            "and their like"},
    TR_IN_OUT_OPTIONS,
    {0},
};

static bool parse_filter(const char *text, tr_filter_kind *kind)
{
    for (*kind = 0; tr_filter_name(*kind); ++*kind) {
        if (strcasecmp(text, tr_filter_name(*kind)) == 0)
            return true;
    }
    return false;
}

static error_t parse(int key, char *value, struct argp_state *state)
{
    job *work = state->input;
    tr_picture *picture = &work->video.picture;
    switch (key) {
    case KEY_FILTER:
        if (!parse_filter(value, &work->kind))
            tr_cli_wrong_usage(state, "--filter is \"%s\": expected copy, gray, blur or sobel",
                               value);
        work->filter_name = tr_filter_name(work->kind);
        return 0;
    case KEY_SIZE:
        work->video.raw = tr_cli_parse_pair(value, &picture->width, &picture->height);
        if (!work->video.raw)
            tr_cli_wrong_usage(state, "--size is \"%s\": expected two counts such as 1920x1080",
                               value);
        return 0;
    case KEY_PIXEL_FORMAT:
        work->has_format = tr_pixel_format_find(value, &picture->format);
        if (!work->has_format)
            tr_cli_wrong_usage(state,
                               "--pixel-format is \"%s\": expected planar gray, yuv or yuva, such "
                               "as yuv420p10le, or nv12, nv21, rgb24, bgr24, rgba or bgra",
                               value);
        return 0;
    case ARGP_KEY_END:
        tr_in_out_parse(key, value, state);
        if (!work->filter_name)
            tr_cli_wrong_usage(state, "expected --filter with copy, gray, blur or sobel");
        if (work->video.raw != work->has_format)
            tr_cli_wrong_usage(state, "raw frames need both --size and --pixel-format");
        return 0;
    default:
        return tr_in_out_parse(key, value, state);
    }
}

/* A failure of the ring reaches the writer too, which reports it. */
static void *read_frames(void *argument)
{
    job *work = argument;
    tailrace_frame *frame;
    while (tailrace_frames_acquire(work->ring, -1, &frame) == TAILRACE_OK) {
        frame->tag = work->video.frames % MAX_DEPTH;
        const tr_video_result result =
            tr_video_file_read(&work->video, &work->lines[frame->tag], frame->planes);
        work->input_broken = result == TR_VIDEO_BROKEN;
        tr_progress_update(work->files.input.offset, work->files.input.size, NULL);
        if (result != TR_VIDEO_FRAME || tailrace_frames_submit(work->ring, frame) != TAILRACE_OK)
            break;
    }
    tailrace_frames_close(work->ring);
    return NULL;
}

static bool write_frames(job *work)
{
    const tailrace_frame *frame;
    tailrace_status status;
    while ((status = tailrace_frames_receive(work->ring, -1, &frame)) == TAILRACE_OK) {
        if (!tr_video_file_write(&work->files.output, &work->lines[frame->tag], frame->planes) ||
            !tr_cli_check(NULL, tailrace_frames_release(work->ring, frame)))
            return false;
    }
    return status == TAILRACE_ERROR_CLOSED || tr_cli_check(work->files.input.name, status);
}

/* On a pipe, the reader may be blocked in a read that never returns. It is then detached, and
 * nothing that it uses is freed. Only the GPU's work is waited for. */
static void stop_reader(job *work, pthread_t reader)
{
    tailrace_frames_close(work->ring);
    if (work->files.input.is_file) {
        pthread_join(reader, NULL);
        return;
    }
    const tailrace_frame *frame;
    while (tailrace_frames_receive(work->ring, -1, &frame) == TAILRACE_OK)
        continue;
    pthread_detach(reader);
    work->files.input_in_use = true;
}

static bool make_ring(job *work)
{
    const tr_picture *picture = &work->video.picture;
    if (!tr_cli_check(work->files.input.name, tr_filter_create(work->kind, picture, &work->filter)))
        return false;
    tailrace_frames_options settings = tr_filter_ring_options(work->filter);
    settings.depth = tr_clamp(RING_BYTES / tr_picture_bytes(picture), 1, MAX_DEPTH);
    return tr_cli_check(work->files.input.name, tailrace_frames_create(&settings, &work->ring));
}

static bool filter_frames(job *work)
{
    pthread_t reader;
    const int error = pthread_create(&reader, NULL, read_frames, work);
    if (error)
        return TR_CLI_FAIL(NULL, "cannot start a thread: %s", strerror(error));
    if (!write_frames(work)) {
        stop_reader(work, reader);
        return false;
    }
    pthread_join(reader, NULL);
    work->stats.struct_size = sizeof work->stats;
    return tr_cli_check(NULL, tailrace_frames_describe(work->ring, &work->stats));
}

static void report_json(const void *state, tr_json *json)
{
    const job *work = state;
    const tr_picture *picture = &work->video.picture;
    tr_json_string(json, "filter", work->filter_name);
    tr_json_count(json, "width", picture->width);
    tr_json_count(json, "height", picture->height);
    tr_json_string(json, "pixel_format", picture->format.name);
    tr_json_bool(json, "interlaced", picture->interlaced);
    tr_json_count(json, "frame_bytes", tr_picture_bytes(picture));
    tr_json_count(json, "frames", work->stats.received);
    tr_json_count(json, "uploads", work->stats.uploads);
    tr_json_count(json, "downloads", work->stats.downloads);
}

static void report_line(const void *state, double seconds, FILE *stream)
{
    const job *work = state;
    const tr_picture *picture = &work->video.picture;
    const size_t frames = work->stats.received;
    fprintf(stream, "Filtered %zu frame%s of %zux%zu %s (%s) in %.3f s: %s, on ", frames,
            frames == 1 ? "" : "s", picture->width, picture->height, picture->format.name,
            tr_format_size(frames * tr_picture_bytes(picture)).text, seconds, work->filter_name);
    tr_cli_device_print(work->files.device_number, &work->files.device, stream);
}

/* The frames before a broken one are kept, unless they would replace the input and all that comes
 * after it there. A file that could not be read to its end gives no output at all. */
static bool keep_output(job *work)
{
    if (work->video.read_failed)
        return false;
    if (work->input_broken && work->files.output.file->replaces_source)
        return TR_CLI_FAIL(work->files.output.name,
                           "left as it was; name another OUT to keep the frames "
                           "before the broken one");
    return tr_output_commit(&work->files.output) && !work->input_broken;
}

static bool run(void *state)
{
    job *work = state;
    const tr_video_line *header = &work->video.header;
    bool has_frames;
    if (!tr_video_file_open(&work->files.input, &work->video, &has_frames) ||
        !tr_in_out_start_device(&work->files) || (has_frames && !make_ring(work)) ||
        !tr_output_write(&work->files.output, header->text, header->bytes))
        return false;
    tr_progress_begin("Filtering");
    return (!has_frames || filter_frames(work)) && keep_output(work);
}

static void clean_up(void *state)
{
    job *work = state;
    if (work->files.input_in_use)
        return;
    tailrace_frames_destroy(work->ring);
    tr_filter_destroy(work->filter);
    tr_video_file_close(&work->video);
}

int tr_frames_main(int argc, char **argv)
{
    static const tr_in_out_command command = {
        .argp = {.options = options,
                 .parser = parse,
                 .args_doc = "--filter NAME IN OUT",
                 .doc = "Run a filter over each frame of a video.\v"
                        "IN is a Y4M stream, or raw frames with --size and --pixel-format. OUT has "
                        "the same format. IN may be OUT, and either may be - for a pipe.\n\n"
                        "Examples:\n"
                        "  tailrace frames --filter blur in.y4m out.y4m\n"
                        "  ffmpeg -i in.mp4 -f yuv4mpegpipe - |\n"
                        "    tailrace frames --filter sobel - - | ffmpeg -i - out.mp4"},
        .run = run,
        .report_json = report_json,
        .report_line = report_line,
        .clean_up = clean_up,
    };
    static job work; /* a reader that is left behind outlives this call */
    return tr_in_out_main(&command, &work.files, argc, argv);
}
