/* YUV4MPEG2: a line that describes the stream, then for each frame a line and its planes.
 *
 * The parsers take a line with its newline, or what there was before the input ended or
 * TR_Y4M_MAX_LINE was reached. Tags that do not affect the samples are left alone. A broken line
 * gives TAILRACE_ERROR_BAD_FILE; an unknown colour space or a line or size past its limit
 * gives TAILRACE_ERROR_UNSUPPORTED. Messages may quote the file's bytes. */
#ifndef TR_TOOL_FORMATS_Y4M_H
#define TR_TOOL_FORMATS_Y4M_H

#include "tool/formats/picture.h"

#define TR_Y4M_MAX_LINE 4096
/* No line is shorter, so this much can be read without looking for its end. */
#define TR_Y4M_MIN_LINE (sizeof "FRAME\n" - 1)

/* Whether the data starts with the whole word that a stream does. */
bool tr_y4m_has_magic(const char *data, size_t bytes);

tailrace_status tr_y4m_parse_header(const char *line, size_t bytes, tr_picture *picture);
tailrace_status tr_y4m_check_frame_line(const char *line, size_t bytes);

/* For an odd width and more than 8 bits, ffmpeg halves a row's bytes and not its samples, so each
 * row of subsampled chroma ends in half a sample. The header does not tell. */
bool tr_y4m_may_have_short_rows(const tr_picture *picture);

/* Tells by where the first frame ends. `data` follows that frame's line: a whole frame's bytes and
 * TR_Y4M_MIN_LINE more, or all that there is. */
bool tr_y4m_has_short_rows(const tr_picture *picture, const char *data, size_t bytes);

#endif
