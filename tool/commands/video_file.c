#include "tool/commands/video_file.h"

#include <stdlib.h>
#include <string.h>

#include "tool/common/cli.h"

static bool read_input(tr_video_file *video, char *dst, size_t bytes, size_t *got)
{
    video->read_failed = !tr_input_read(video->input, dst, bytes, got);
    return !video->read_failed;
}

static bool read_bytes(tr_video_file *video, char *dst, size_t bytes, size_t *got)
{
    const size_t held = video->ahead ? tr_min(bytes, video->ahead_bytes - video->ahead_taken) : 0;
    if (held > 0) {
        memcpy(dst, video->ahead + video->ahead_taken, held);
        video->ahead_taken += held;
        if (video->ahead_taken == video->ahead_bytes)
            tr_video_file_close(video);
    }
    if (!read_input(video, dst + held, bytes - held, got))
        return false;
    *got += held;
    return true;
}

/* Reads nothing past the newline, so that the planes can go straight to their place. */
static bool read_line(tr_video_file *video, tr_video_line *line)
{
    size_t got = 0;
    line->bytes = 0;
    do {
        if (!read_bytes(video, line->text + line->bytes, line->bytes ? 1 : TR_Y4M_MIN_LINE, &got))
            return false;
        line->bytes += got;
    } while (got > 0 && line->text[line->bytes - 1] != '\n' && line->bytes < sizeof line->text);
    return true;
}

static tr_video_result refuse_frame(const tr_video_file *video, const char *cause)
{
    tr_cli_error(video->input->name, "frame %zu: %s", video->frames, cause);
    return TR_VIDEO_BROKEN;
}

static tr_video_result read_frame_line(tr_video_file *video, tr_video_line *line)
{
    line->bytes = 0;
    if (video->raw)
        return TR_VIDEO_FRAME;
    if (!read_line(video, line))
        return TR_VIDEO_BROKEN;
    if (line->bytes == 0)
        return TR_VIDEO_END;
    if (tr_y4m_check_frame_line(line->text, line->bytes) != TAILRACE_OK)
        return refuse_frame(video, tailrace_last_error());
    return TR_VIDEO_FRAME;
}

static tr_video_result judge_size(const tr_video_file *video, size_t got)
{
    const size_t bytes = tr_picture_bytes(&video->picture);
    if (got >= bytes)
        return TR_VIDEO_FRAME;
    if (got == 0 && video->raw)
        return TR_VIDEO_END;
    char cause[80];
    snprintf(cause, sizeof cause, "cut off after %zu of its %zu bytes", got, bytes);
    return refuse_frame(video, cause);
}

static bool read_header(tr_video_file *video)
{
    const char *name = video->input->name;
    tr_video_line *header = &video->header;
    if (video->raw)
        return tr_cli_check(name, tr_picture_check(&video->picture));
    if (!read_line(video, header))
        return false;
    if (tr_y4m_parse_header(header->text, header->bytes, &video->picture) == TAILRACE_OK)
        return true;
    const bool may_be_raw = header->bytes > 0 && header->text[0] != 'Y';
    return TR_CLI_FAIL(name, "%s%s", tailrace_last_error(),
                       may_be_raw ? "; raw frames need --size and --pixel-format" : "");
}

/* The pages of `ahead` cost nothing until data has come to fill them. */
static tr_video_result look_at_first_frame(tr_video_file *video)
{
    tr_picture *picture = &video->picture;
    const bool in_doubt = !video->raw && tr_y4m_may_have_short_rows(picture);
    const size_t bytes = tr_picture_bytes(picture) + (in_doubt ? TR_Y4M_MIN_LINE : 0);
    video->ahead = malloc(bytes);
    if (!video->ahead)
        return refuse_frame(video, "no memory to read it into");
    if (!read_input(video, video->ahead, bytes, &video->ahead_bytes))
        return TR_VIDEO_BROKEN;
    if (video->raw && tr_y4m_has_magic(video->ahead, video->ahead_bytes)) {
        tr_cli_error(video->input->name, "is a Y4M stream: leave out --size and --pixel-format");
        return TR_VIDEO_BROKEN;
    }
    picture->short_rows =
        in_doubt && tr_y4m_has_short_rows(picture, video->ahead, video->ahead_bytes);
    return judge_size(video, video->ahead_bytes);
}

bool tr_video_file_open(tr_input *input, tr_video_file *video, bool *has_frames)
{
    video->input = input;
    if (!read_header(video))
        return false;
    tr_video_result result = read_frame_line(video, &video->first_line);
    if (result == TR_VIDEO_FRAME)
        result = look_at_first_frame(video);
    *has_frames = result == TR_VIDEO_FRAME;
    return result != TR_VIDEO_BROKEN;
}

void tr_video_file_close(tr_video_file *video)
{
    free(video->ahead);
    video->ahead = NULL;
}

tr_video_result tr_video_file_read(tr_video_file *video, tr_video_line *line,
                                   const tailrace_plane *planes)
{
    tr_video_result result = TR_VIDEO_FRAME;
    if (video->frames == 0)
        *line = video->first_line;
    else
        result = read_frame_line(video, line);
    if (result != TR_VIDEO_FRAME)
        return result;

    size_t total = 0;
    for (size_t i = 0; i < TAILRACE_FRAME_PLANES && planes[i].width > 0; i++) {
        const size_t bytes = planes[i].width * planes[i].rows;
        size_t got;
        if (!read_bytes(video, planes[i].address, bytes, &got))
            return TR_VIDEO_BROKEN;
        total += got;
        if (got < bytes)
            break;
    }
    result = judge_size(video, total);
    video->frames += result == TR_VIDEO_FRAME;
    return result;
}

bool tr_video_file_write(tr_output *output, const tr_video_line *line, const tailrace_plane *planes)
{
    bool written = tr_output_write(output, line->text, line->bytes);
    for (size_t i = 0; i < TAILRACE_FRAME_PLANES && written; i++)
        written = tr_output_write(output, planes[i].address, planes[i].width * planes[i].rows);
    return written;
}
