#include "tool/doctor/trace/source.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef TR_HAVE_ZLIB
#include <zlib.h>
#endif

#include "tool/common/cli.h"
#include "tool/common/input.h"

#define PIECE (256 * TR_KIB)
#define SLICE (16 * TR_KIB)
#define ESCAPE_BYTES 6 /* of \uXXXX */

typedef enum encoding {
    NOT_SEEN_YET,
    UTF8,
    UTF16_LITTLE,
    UTF16_BIG,
} encoding;

struct tr_source {
    tr_input input;
#ifdef TR_HAVE_ZLIB
    gzFile stream;
#endif
    const char *problem;
    bool failed;
    encoding encoding;
    char raw[PIECE + 1];
    char narrowed[PIECE / 2 * ESCAPE_BYTES + 1];
};

#ifdef TR_HAVE_ZLIB

static bool attach(tr_source *source)
{
    const int fd = dup(source->input.fd);
    source->stream = fd < 0 ? NULL : gzdopen(fd, "rb");
    if (source->stream)
        return true;
    tr_cli_error(source->input.name, "cannot read: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return false;
}

static void detach(tr_source *source)
{
    if (source->stream)
        gzclose(source->stream);
}

/* zlib reads through a duplicate, which has the same position. */
static bool has_shrunk(const tr_source *source, int code)
{
    return source->input.is_file && (code == Z_BUF_ERROR || gzeof(source->stream)) &&
           (uint64_t)lseek(source->input.fd, 0, SEEK_CUR) < source->input.size;
}

/* zlib passes other data through as it is. A read that meets damage yields nothing, so each is
 * short. */
static size_t fill(tr_source *source)
{
    size_t length = 0;
    for (int got = SLICE; got == SLICE && length < PIECE;) {
        got = gzread(source->stream, source->raw + length, SLICE);
        length += got > 0 ? (size_t)got : 0;
    }
    int code;
    gzerror(source->stream, &code);
    source->failed = code == Z_ERRNO || has_shrunk(source, code);
    if (source->failed)
        source->problem = code == Z_ERRNO ? strerror(errno) : "cut off while it was being read";
    else if (code != Z_OK && code != Z_BUF_ERROR) /* which is an early end */
        source->problem = "its gzip data is damaged";
    return length;
}

#else

static bool attach(tr_source *source)
{
    return source != NULL;
}

static void detach(tr_source *source)
{
    (void)source;
}

static size_t fill(tr_source *source)
{
    size_t got = 0;
    source->failed = !tr_input_read(&source->input, source->raw, PIECE, &got);
    if (source->failed)
        source->problem = "reading failed";
    if (source->encoding == NOT_SEEN_YET && got >= 2 && memcmp(source->raw, "\x1f\x8b", 2) == 0)
        source->problem = "it is gzipped, and this build has no zlib: pipe it through zcat";
    return source->problem ? 0 : got;
}

#endif

tr_source *tr_source_open(const char *path)
{
    tr_source *source = calloc(1, sizeof *source);
    if (!source) {
        tr_cli_error(path, "out of memory");
        return NULL;
    }
    if (!tr_input_open(path, &source->input)) {
        free(source);
        return NULL;
    }
    if (!attach(source)) {
        tr_source_close(source);
        return NULL;
    }
    return source;
}

void tr_source_close(tr_source *source)
{
    detach(source);
    tr_input_close(&source->input);
    free(source);
}

/* Returns the length of the mark. */
static size_t read_byte_order_mark(tr_source *source)
{
    source->encoding = UTF8;
    if (strncmp(source->raw, "\xef\xbb\xbf", 3) == 0)
        return 3;
    if (strncmp(source->raw, "\xff\xfe", 2) == 0)
        source->encoding = UTF16_LITTLE;
    if (strncmp(source->raw, "\xfe\xff", 2) == 0)
        source->encoding = UTF16_BIG;
    return source->encoding == UTF8 ? 0 : 2;
}

/* In JSON, what is not ASCII is inside a string, where an escape stands for it. */
static size_t narrow(tr_source *source, size_t from, size_t to)
{
    const unsigned char *bytes = (const unsigned char *)source->raw;
    const size_t low = source->encoding == UTF16_BIG;
    size_t length = 0;
    for (size_t i = from; i + 1 < to; i += 2) {
        const unsigned unit = bytes[i + low] | (unsigned)bytes[i + 1 - low] << 8;
        if (unit < 0x80)
            source->narrowed[length++] = (char)unit;
        else
            length +=
                (size_t)snprintf(source->narrowed + length, ESCAPE_BYTES + 1, "\\u%04x", unit);
    }
    source->narrowed[length] = '\0';
    return length;
}

const char *tr_source_next(tr_source *source, size_t *length)
{
    const size_t got = source->problem ? 0 : fill(source);
    source->raw[got] = '\0';
    const size_t mark = source->encoding == NOT_SEEN_YET ? read_byte_order_mark(source) : 0;
    if (source->encoding == UTF8) {
        *length = got - mark;
        return source->raw + mark;
    }
    *length = narrow(source, mark, got);
    return source->narrowed;
}

const char *tr_source_problem(const tr_source *source)
{
    return source->problem;
}

bool tr_source_has_failed(const tr_source *source)
{
    return source->failed;
}

const char *tr_source_name(const tr_source *source)
{
    return source->input.name;
}
