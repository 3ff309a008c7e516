/* Frames in a Y4M or raw stream, read and written one at a time. A call that fails has said why. */
#ifndef TR_TOOL_COMMANDS_VIDEO_FILE_H
#define TR_TOOL_COMMANDS_VIDEO_FILE_H

#include <tailrace/frames.h>

#include "tool/common/input.h"
#include "tool/common/output.h"
#include "tool/formats/y4m.h"

/* A stream's header or a frame's, exactly as it came. Empty in a raw stream. */
typedef struct tr_video_line {
    size_t bytes;
    char text[TR_Y4M_MAX_LINE];
} tr_video_line;

typedef struct tr_video_file {
    bool raw;
    tr_picture picture; /* set by the caller for a raw stream */
    tr_video_line header;

    tr_input *input;
    size_t frames;    /* that have been read whole */
    bool read_failed; /* as when the file shrinks; the video itself may be sound */
    tr_video_line first_line;
    char *ahead; /* what was read to look at the first frame, until it has all been passed on */
    size_t ahead_bytes;
    size_t ahead_taken;
} tr_video_file;

/* Reads the header, and makes sure that the first frame is whole, if there is one: a header alone
 * can claim any size. */
bool tr_video_file_open(tr_input *input, tr_video_file *video, bool *has_frames);
void tr_video_file_close(tr_video_file *video);

typedef enum tr_video_result {
    TR_VIDEO_FRAME,
    TR_VIDEO_END,
    TR_VIDEO_BROKEN,
} tr_video_result;

/* In both, the planes have the picture's shapes, and no gaps between rows. */
tr_video_result tr_video_file_read(tr_video_file *video, tr_video_line *line,
                                   const tailrace_plane *planes);
bool tr_video_file_write(tr_output *output, const tr_video_line *line,
                         const tailrace_plane *planes);

#endif
