#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local tr_error_text last_error;

/* A message may quote a name or a file's bytes, and must stay one line of plain text. */
static void keep_as_plain_text(const char *message)
{
    char *out = last_error.text;
    for (const char *end = out + TR_ERROR_MAX - sizeof "\\x00"; *message && out < end; message++) {
        const unsigned char byte = (unsigned char)*message;
        if (byte < ' ' || byte == '\x7f')
            out += snprintf(out, sizeof "\\x00", "\\x%02x", byte);
        else
            *out++ = *message;
    }
    *out = '\0';
}

/* `cause` follows after a colon, unless it is NULL. It may be the old message. */
__attribute__((format(printf, 3, 0))) static void set_message(int number, const char *cause,
                                                              const char *format, va_list arguments)
{
    char message[TR_ERROR_MAX - sizeof "\\x00"];
    /* A long path must not push its cause out of the line. */
    size_t room = sizeof message - (cause ? tr_min(strlen(cause) + 2, sizeof message * 3 / 4) : 0);
    vsnprintf(message, room, format, arguments);
    size_t length = strlen(message);
    if (cause)
        snprintf(message + length, sizeof message - length, ": %s", cause);

    keep_as_plain_text(message);
    last_error.number = number;
}

void tr_error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(0, NULL, format, arguments);
    va_end(arguments);
    last_error.has_path = false;
}

tailrace_status tr_fail_io(int number, const char *format, ...)
{
    char cause[128];
    va_list arguments;
    va_start(arguments, format);
    set_message(number, strerror_r(number, cause, sizeof cause), format, arguments);
    va_end(arguments);
    last_error.has_path = false;
    return TAILRACE_ERROR_IO;
}

tailrace_status tr_fail_file(int number, const char *path, const char *format, ...)
{
    char cause[128];
    va_list arguments;
    va_start(arguments, format);
    set_message(number, strerror_r(number, cause, sizeof cause), format, arguments);
    va_end(arguments);
    tr_error_prefix("%s", path);
    tr_error_set_path(path);
    return TAILRACE_ERROR_IO;
}

void tr_error_set_path(const char *path)
{
    const size_t bytes = strlen(path) + 1;
    last_error.has_path = bytes <= sizeof last_error.path;
    if (last_error.has_path)
        memmove(last_error.path, path, bytes);
}

const char *tr_error_path(void)
{
    return last_error.has_path ? last_error.path : NULL;
}

void tr_error_prefix(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(last_error.number, last_error.text, format, arguments);
    va_end(arguments);
}

int tailrace_last_errno(void)
{
    return last_error.number;
}

const char *tailrace_last_error(void)
{
    return last_error.text;
}

tr_error_text tr_error_save(void)
{
    return last_error;
}

void tr_error_restore(const tr_error_text *saved)
{
    last_error = *saved;
}

const char *tailrace_status_name(tailrace_status status)
{
    switch (status) {
    case TAILRACE_OK:
        return "success";
    case TAILRACE_ERROR_INVALID_ARGUMENT:
        return "invalid argument";
    case TAILRACE_ERROR_OUT_OF_MEMORY:
        return "out of memory";
    case TAILRACE_ERROR_UNSUPPORTED:
        return "not supported";
    case TAILRACE_ERROR_NO_DEVICE:
        return "no such device";
    case TAILRACE_ERROR_DRIVER:
        return "driver error";
    case TAILRACE_ERROR_CONTEXT_LOST:
        return "context lost";
    case TAILRACE_ERROR_FORKED:
        return "not usable after fork";
    case TAILRACE_ERROR_CANCELLED:
        return "cancelled";
    case TAILRACE_ERROR_CALLBACK:
        return "callback failed";
    case TAILRACE_ERROR_TIMEOUT:
        return "timed out";
    case TAILRACE_ERROR_CLOSED:
        return "closed";
    case TAILRACE_ERROR_IO:
        return "input or output failed";
    case TAILRACE_ERROR_BAD_FILE:
        return "bad file";
    case TAILRACE_ERROR_BAD_INDEX:
        return "index out of range";
    }
    return "unknown status";
}
