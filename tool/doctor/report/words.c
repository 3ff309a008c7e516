#include "tool/doctor/report/words.h"

#include <stdarg.h>

#include "base/size.h"
#include "tool/common/text.h"

#define INDENT 3
#define LABEL_WIDTH 10
#define TEXT_WIDTH 84
#define MIN_PAUSE_SHARE 0.01
#define MAX_PARAGRAPH 600 /* a kernel's name can fill a screen */

TR_PRINTF(2) static void append(tr_sentence *sentence, const char *format, ...)
{
    const size_t used = strlen(sentence->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence->text + used, sizeof sentence->text - used, format, arguments);
    va_end(arguments);
}

static const char *plural(size_t count, const char *one, const char *several)
{
    return count == 1 ? one : several;
}

/* "12 ms", "1.5 s". */
static tr_sentence format_time(double seconds)
{
    const bool is_long = seconds >= 1;
    const double value = is_long ? seconds : seconds * 1e3;
    tr_sentence time = {""};
    append(&time, "%.*f %s", value < 0.1 ? 3 : value < 10, value, is_long ? "s" : "ms");
    return time;
}

tr_sentence tr_words_summary(const tr_diagnosis *diagnosis)
{
    tr_sentence summary = {""};
    if (diagnosis->kernels + diagnosis->copies + diagnosis->memsets == 0)
        append(&summary, "no GPU work: no kernel, copy or memset was recorded");
    else
        append(&summary, "%zu %s and %zu %s in %s", diagnosis->kernels,
               plural(diagnosis->kernels, "kernel", "kernels"), diagnosis->copies,
               plural(diagnosis->copies, "copy", "copies"), format_time(diagnosis->seconds).text);
    if (diagnosis->pause_seconds > MIN_PAUSE_SHARE * diagnosis->seconds)
        append(&summary, ", not counting %s of long pauses",
               format_time(diagnosis->pause_seconds).text);
    if (diagnosis->is_healthy)
        append(&summary, ": nothing found");
    return summary;
}

tr_sentence tr_words_gain(const tr_diagnosis *diagnosis, const tr_finding *finding)
{
    tr_sentence gain = {""};
    append(&gain, "about %s (%.0f%%)", format_time(finding->gain_seconds).text,
           100 * fmin(finding->gain_seconds / diagnosis->seconds, 1));
    if (finding->partner)
        append(&gain, ", but only together with the fix for %s", finding->partner->id);
    return gain;
}

tr_sentence tr_words_evidence(const tr_finding *finding)
{
    const tr_evidence *evidence = &finding->evidence;
    tr_sentence words = {""};
    append(&words, "The host spent %s in %zu %s %.60s.", format_time(evidence->call_seconds).text,
           evidence->calls, plural(evidence->calls, "call of", "calls, chiefly of"),
           evidence->call_name);
    if (evidence->bytes > 0 && evidence->copy_seconds > 0) {
        const double rate = (double)evidence->bytes * 1e-9 / evidence->copy_seconds;
        append(&words, " %zu %s moved %s in %s, at %.*f GB/s.", evidence->copies,
               plural(evidence->copies, "copy", "copies"), tr_format_size(evidence->bytes).text,
               format_time(evidence->copy_seconds).text, rate < 0.1 ? 3 : 1, rate);
    }
    if (*finding->assumption.text)
        append(&words, " %s", finding->assumption.text);
    return words;
}

tr_site tr_words_site(const tr_finding *finding)
{
    const tr_evidence *from = &finding->evidence;
    tr_site site = {""};
    if (from->line && from->lines > 1)
        snprintf(site.text, sizeof site.text, "%s and %zu other %s", from->line, from->lines - 1,
                 plural(from->lines - 1, "line", "lines"));
    else if (from->line && from->site)
        snprintf(site.text, sizeof site.text, "%s (%s)", from->line, from->site);
    else if (from->line || from->site || from->kernel)
        snprintf(site.text, sizeof site.text, "%s",
                 from->line   ? from->line
                 : from->site ? from->site
                              : from->kernel);
    return site;
}

const char *tr_words_fix(const tr_diagnosis *diagnosis, const tr_finding *finding)
{
    const tr_rule *rule = finding->rule;
    return diagnosis->trace->is_python && rule->python_fix ? rule->python_fix : rule->fix;
}

void tr_words_print_line(const char *label, const char *text, FILE *stream)
{
    fprintf(stream, "%*s%-*s", INDENT, "", LABEL_WIDTH, label);
    tr_text_print(text, stream);
    fputc('\n', stream);
}

void tr_words_print_paragraph(const char *label, const char *text, FILE *stream)
{
    char copy[MAX_PARAGRAPH + sizeof "..."], *rest;
    snprintf(copy, sizeof copy, "%.*s%s", MAX_PARAGRAPH, text,
             strlen(text) > MAX_PARAGRAPH ? "..." : "");
    fprintf(stream, "%*s%-*s", INDENT, "", LABEL_WIDTH, label);
    size_t width = 0;
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (width > 0 && width + 1 + tr_text_print(word, NULL) > TEXT_WIDTH) {
            fprintf(stream, "\n%*s", INDENT + LABEL_WIDTH, "");
            width = 0;
        } else if (width > 0) {
            fputc(' ', stream);
            width++;
        }
        width += tr_text_print(word, stream);
    }
    fputc('\n', stream);
}
