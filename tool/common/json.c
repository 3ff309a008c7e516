#include "tool/common/json.h"

#include <inttypes.h>
#include <math.h>

#include "tool/common/text.h"

void tr_json_print_string(const char *text, FILE *stream)
{
    fputc('"', stream);
    while (*text) {
        uint32_t character;
        size_t length = tr_utf8_decode(text, &character);
        if (character == '"' || character == '\\')
            fprintf(stream, "\\%c", *text);
        else if (tr_text_is_plain(character))
            fwrite(text, 1, length, stream);
        else
            fprintf(stream, "\\u%04" PRIx32, character == TR_UTF8_INVALID ? 0xfffd : character);
        text += length;
    }
    fputc('"', stream);
}

static void new_line(const tr_json *json)
{
    fprintf(json->stream, "\n%*s", (int)(2 * json->depth), "");
}

static void begin_member(tr_json *json, const char *key)
{
    if (!json->empty)
        fputc(',', json->stream);
    json->empty = false;
    new_line(json);
    if (key) {
        tr_json_print_string(key, json->stream);
        fputs(": ", json->stream);
    }
}

static void open_level(tr_json *json, bool is_array)
{
    fputc(is_array ? '[' : '{', json->stream);
    json->arrays = json->arrays << 1 | is_array;
    json->depth++;
    json->empty = true;
}

tr_json tr_json_begin(FILE *stream)
{
    tr_json json = {.stream = stream};
    open_level(&json, false);
    return json;
}

void tr_json_end(tr_json *json)
{
    while (json->depth > 0)
        tr_json_close(json);
    fputc('\n', json->stream);
}

void tr_json_object(tr_json *json, const char *key)
{
    begin_member(json, key);
    open_level(json, false);
}

void tr_json_array(tr_json *json, const char *key)
{
    begin_member(json, key);
    open_level(json, true);
}

void tr_json_close(tr_json *json)
{
    json->depth--;
    if (!json->empty)
        new_line(json);
    fputc(json->arrays & 1 ? ']' : '}', json->stream);
    json->arrays >>= 1;
    json->empty = false;
}

void tr_json_string(tr_json *json, const char *key, const char *value)
{
    begin_member(json, key);
    if (value)
        tr_json_print_string(value, json->stream);
    else
        fputs("null", json->stream);
}

void tr_json_count(tr_json *json, const char *key, uint64_t value)
{
    begin_member(json, key);
    fprintf(json->stream, "%" PRIu64, value);
}

void tr_json_number(tr_json *json, const char *key, double value)
{
    begin_member(json, key);
    /* The command never sets a locale, so the decimal point is a point. */
    if (isfinite(value))
        fprintf(json->stream, "%.9g", value);
    else
        fputs("null", json->stream);
}

void tr_json_bool(tr_json *json, const char *key, bool value)
{
    begin_member(json, key);
    fputs(value ? "true" : "false", json->stream);
}

void tr_json_null(tr_json *json, const char *key)
{
    tr_json_string(json, key, NULL);
}
