#include "tool/common/progress.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/size.h"
#include "base/thread.h"

#define QUIET_NS 500000000
#define REDRAW_NS 200000000
#define LONGEST_WAIT_S (100 * 3600)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool active;
    char label[64];
    uint64_t start_ns;
    uint64_t next_draw_ns;
    int shown; /* characters on the terminal */
} line;

static void describe_wait(double seconds, char *text, size_t room)
{
    if (seconds >= LONGEST_WAIT_S)
        return;
    const unsigned whole = (unsigned)seconds + 1;
    if (whole < 60)
        snprintf(text, room, ", %u s left", whole);
    else if (whole < 3600)
        snprintf(text, room, ", %u min %u s left", whole / 60, whole % 60);
    else
        snprintf(text, room, ", %u h %u min left", whole / 3600, whole / 60 % 60);
}

tr_progress_text tr_progress_describe(size_t done, size_t total, double seconds)
{
    tr_progress_text result;
    if (total == 0) {
        snprintf(result.text, sizeof result.text, "%s so far, %s/s", tr_format_size(done).text,
                 tr_format_size(seconds > 0 ? (size_t)((double)done / seconds) : 0).text);
        return result;
    }
    const double share = (double)tr_min(done, total) / (double)total;
    const size_t length =
        (size_t)snprintf(result.text, sizeof result.text, "%d%%", (int)(100 * share));
    if (done > 0 && done < total)
        describe_wait(seconds * (1 - share) / share, result.text + length,
                      sizeof result.text - length);
    return result;
}

/* Spaces do the erasing, as every terminal has them. The last column stays free, since a line that
 * has wrapped cannot be drawn over. */
static void draw(const char *text)
{
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground > 0 && foreground != getpgrp()) {
        line.shown = 0;
        return;
    }
    struct winsize terminal = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal);
    const int room = (terminal.ws_col ? terminal.ws_col : 80) - 1;
    line.shown =
        fprintf(stderr, "\r%-*.*s\r", line.shown < room ? line.shown : room, room, text) - 2;
    fflush(stderr);
}

void tr_progress_begin(const char *label_format, ...)
{
    pthread_mutex_lock(&lock);
    va_list arguments;
    va_start(arguments, label_format);
    vsnprintf(line.label, sizeof line.label, label_format, arguments);
    va_end(arguments);
    line.active = isatty(STDERR_FILENO);
    line.start_ns = tr_now_ns();
    line.next_draw_ns = line.start_ns + QUIET_NS;
    pthread_mutex_unlock(&lock);
}

bool tr_progress_update(size_t done, size_t total, void *user)
{
    (void)user;
    pthread_mutex_lock(&lock);
    const uint64_t now = tr_now_ns();
    if (line.active && now >= line.next_draw_ns) {
        char text[sizeof line.label + sizeof(tr_progress_text) + 2];
        snprintf(text, sizeof text, "%s: %s", line.label,
                 tr_progress_describe(done, total, (double)(now - line.start_ns) * 1e-9).text);
        draw(text);
        line.next_draw_ns = now + REDRAW_NS;
    }
    pthread_mutex_unlock(&lock);
    return true;
}

void tr_progress_end(void)
{
    pthread_mutex_lock(&lock);
    if (line.shown > 0)
        draw("");
    line.shown = 0;
    line.active = false;
    pthread_mutex_unlock(&lock);
}
