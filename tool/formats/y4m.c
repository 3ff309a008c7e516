#include "tool/formats/y4m.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/size.h"

#define STREAM_MAGIC "YUV4MPEG2"
#define FRAME_MAGIC "FRAME"
#define OLD_COLOUR_TAG "XYSCSS="

/* Whether the line starts with the word, as far as its `bytes` go. */
static bool starts_with(const char *line, size_t bytes, const char *word)
{
    const size_t length = strlen(word);
    return memcmp(line, word, tr_min(bytes, length)) == 0 &&
           (bytes <= length || line[length] == ' ' || line[length] == '\n');
}

bool tr_y4m_has_magic(const char *data, size_t bytes)
{
    return bytes > strlen(STREAM_MAGIC) && starts_with(data, bytes, STREAM_MAGIC);
}

static tailrace_status check_whole(const char *line, size_t bytes)
{
    if (bytes > 0 && bytes <= TR_Y4M_MAX_LINE && line[bytes - 1] == '\n')
        return TAILRACE_OK;
    if (bytes >= TR_Y4M_MAX_LINE)
        return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the header is past the limit of %d bytes",
                       TR_Y4M_MAX_LINE);
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "cut off in the header");
}

/* The values of the tags that matter; NULL for one that is absent. */
typedef struct tags {
    const char *width;
    const char *height;
    const char *interlacing;
    const char *colour;
    const char *old_colour;
} tags;

static tags split_tags(char *text)
{
    tags found = {0};
    char *rest;
    for (char *tag = strtok_r(text, " ", &rest); tag; tag = strtok_r(NULL, " ", &rest)) {
        if (*tag == 'W')
            found.width = tag + 1;
        else if (*tag == 'H')
            found.height = tag + 1;
        else if (*tag == 'I')
            found.interlacing = tag + 1;
        else if (*tag == 'C')
            found.colour = tag + 1;
        else if (strncmp(tag, OLD_COLOUR_TAG, strlen(OLD_COLOUR_TAG)) == 0)
            found.old_colour = tag + strlen(OLD_COLOUR_TAG);
    }
    return found;
}

static tailrace_status parse_extent(const char *value, const char *name, size_t *extent)
{
    if (!value)
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the header gives no %s", name);
    if (!tr_parse_count(value, extent))
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the header's %s is \"%.32s\": expected a count",
                       name, value);
    return TAILRACE_OK;
}

/* A stream with both kinds of frame is treated as interlaced. */
static tailrace_status parse_interlacing(const char *value, bool *interlaced)
{
    if (value && (strlen(value) != 1 || !strchr("ptbm?", *value)))
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE,
                       "the header's interlacing is \"%.32s\": expected p, t, b, m or ?", value);
    *interlaced = value && strchr("tbm", *value);
    return TAILRACE_OK;
}

static tailrace_status parse_colour(const char *value, tr_pixel_format *format)
{
    /* The variants of 4:2:0 differ only in where their chroma is sited. */
    static const struct {
        const char *colour;
        const char *format;
        bool takes_bits;
    } colours[] = {
        {"420jpeg", "yuv420p", false},  {"420mpeg2", "yuv420p", false},
        {"420paldv", "yuv420p", false}, {"444alpha", "yuva444p", false},
        {"411", "yuv411p", false},      {"420", "yuv420p", false},
        {"422", "yuv422p", false},      {"444", "yuv444p", false},
        {"420p", "yuv420p", true},      {"422p", "yuv422p", true},
        {"444p", "yuv444p", true},      {"mono", "gray", true},
    };
    for (size_t i = 0; i < TR_COUNT_OF(colours); i++) {
        const size_t length = strlen(colours[i].colour);
        if (strncasecmp(value, colours[i].colour, length) != 0 ||
            (value[length] && !colours[i].takes_bits))
            continue;
        char name[32];
        snprintf(name, sizeof name, "%s%.8s", colours[i].format, value + length);
        if (tr_pixel_format_find(name, format))
            return TAILRACE_OK;
    }
    return TR_FAIL(TAILRACE_ERROR_UNSUPPORTED, "the header's colour space \"%.32s\" is unknown",
                   value);
}

tailrace_status tr_y4m_parse_header(const char *line, size_t bytes, tr_picture *picture)
{
    if (bytes == 0 || !starts_with(line, bytes, STREAM_MAGIC))
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "not a Y4M stream: %s",
                       bytes ? "it does not start with " STREAM_MAGIC : "it is empty");
    TR_TRY(check_whole(line, bytes));
    if (memchr(line, '\0', bytes))
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the header holds a zero byte");

    char text[TR_Y4M_MAX_LINE];
    snprintf(text, sizeof text, "%.*s", (int)(bytes - 1), line);
    const tags found = split_tags(text);
    const char *colour = found.colour ? found.colour : found.old_colour;

    tr_picture parsed = {0};
    TR_TRY(parse_extent(found.width, "width", &parsed.width));
    TR_TRY(parse_extent(found.height, "height", &parsed.height));
    TR_TRY(parse_interlacing(found.interlacing, &parsed.interlaced));
    TR_TRY(parse_colour(colour ? colour : "420", &parsed.format));
    const tailrace_status status = tr_picture_check(&parsed);
    if (status != TAILRACE_OK)
        return status == TAILRACE_ERROR_INVALID_ARGUMENT ? TAILRACE_ERROR_BAD_FILE : status;
    *picture = parsed;
    return TAILRACE_OK;
}

tailrace_status tr_y4m_check_frame_line(const char *line, size_t bytes)
{
    if (starts_with(line, bytes, FRAME_MAGIC))
        return check_whole(line, bytes);
    if (tr_y4m_has_magic(line, bytes))
        return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "another stream starts in its place");
    return TR_FAIL(TAILRACE_ERROR_BAD_FILE, "the header does not start with " FRAME_MAGIC);
}

bool tr_y4m_may_have_short_rows(const tr_picture *picture)
{
    return picture->format.bits > 8 && picture->format.chroma_shift_x == 1 && picture->width % 2;
}

bool tr_y4m_has_short_rows(const tr_picture *picture, const char *data, size_t bytes)
{
    if (!tr_y4m_may_have_short_rows(picture) || bytes == tr_picture_bytes(picture))
        return false;
    tr_picture shortened = *picture;
    shortened.short_rows = true;
    const size_t end = tr_picture_bytes(&shortened);
    return bytes >= end && starts_with(data + end, bytes - end, FRAME_MAGIC);
}
