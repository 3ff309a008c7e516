/* A stream's line and a frame's line: a picture that is accepted is within the limits. */
#include "fuzz.h"
#include "tool/formats/y4m.h"

static size_t line_bytes(const char *text, size_t bytes)
{
    bytes = tr_min(bytes, TR_Y4M_MAX_LINE);
    const char *newline = memchr(text, '\n', bytes);
    return newline ? (size_t)(newline + 1 - text) : bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const char *text = (const char *)data;
    tr_picture picture;
    size_t at = line_bytes(text, bytes);
    if (!fuzz_accepted(tr_y4m_parse_header(text, at, &picture)))
        return 0;
    const size_t frame_bytes = tr_picture_bytes(&picture);
    CHECK(frame_bytes > 0 && frame_bytes <= TR_PICTURE_MAX_BYTES);

    const size_t line = line_bytes(text + at, bytes - at);
    if (!fuzz_accepted(tr_y4m_check_frame_line(text + at, line)))
        return 0;
    at += line;
    picture.short_rows = tr_y4m_has_short_rows(&picture, text + at,
                                               tr_min(bytes - at, frame_bytes + TR_Y4M_MIN_LINE));
    CHECK(tr_picture_bytes(&picture) <= frame_bytes);
    return 0;
}
