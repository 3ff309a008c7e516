#include "tool/doctor/report/report.h"

#include "tool/common/text.h"
#include "tool/doctor/report/words.h"

/* A rule that is found at several lines has its fix spelt out only for the first. */
static void print_fix(const tr_diagnosis *diagnosis, const tr_finding *finding, FILE *stream)
{
    const tr_finding *first = diagnosis->findings.items;
    while (first->rule != finding->rule)
        first++;
    char same[48];
    snprintf(same, sizeof same, "The same as for %td.", first - diagnosis->findings.items + 1);
    tr_words_print_paragraph("Fix", first == finding ? tr_words_fix(diagnosis, finding) : same,
                             stream);
}

void tr_report_print(const tr_diagnosis *diagnosis, FILE *stream)
{
    tr_text_print(diagnosis->trace->name, stream);
    fprintf(stream, ": %s\n", tr_words_summary(diagnosis).text);
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const tr_finding *finding = &diagnosis->findings.items[i];
        fprintf(stream, "\n%zu. %s [%s]\n", i + 1, finding->rule->cause, finding->rule->id);
        tr_words_print_paragraph("Costs", tr_words_gain(diagnosis, finding).text, stream);
        tr_words_print_paragraph("Evidence", tr_words_evidence(finding).text, stream);
        const tr_site site = tr_words_site(finding);
        if (finding->evidence.line)
            tr_words_print_line("Where", site.text, stream);
        else if (*site.text)
            tr_words_print_paragraph("Where", site.text, stream);
        print_fix(diagnosis, finding, stream);
    }
}

static void write_source(const char *line, tr_json *json)
{
    if (!line) {
        tr_json_null(json, "source");
        return;
    }
    const char *colon = strrchr(line, ':');
    char file[TR_TRACE_MAX_NAME];
    snprintf(file, sizeof file, "%.*s", (int)(colon - line), line);
    tr_json_object(json, "source");
    tr_json_string(json, "file", file);
    tr_json_count(json, "line", strtoull(colon + 1, NULL, 10));
    tr_json_close(json);
}

static void write_finding(const tr_diagnosis *diagnosis, const tr_finding *finding, tr_json *json)
{
    const tr_evidence *evidence = &finding->evidence;
    const tr_site site = tr_words_site(finding);
    tr_json_object(json, NULL);
    tr_json_string(json, "rule", finding->rule->id);
    tr_json_string(json, "cause", finding->rule->cause);
    tr_json_number(json, "gain_seconds", finding->gain_seconds);
    tr_json_string(json, "only_with", finding->partner ? finding->partner->id : NULL);
    tr_json_string(json, "site", *site.text ? site.text : NULL);
    write_source(evidence->line, json);
    tr_json_string(json, "fix", tr_words_fix(diagnosis, finding));
    tr_json_object(json, "evidence");
    tr_json_string(json, "description", tr_words_evidence(finding).text);
    tr_json_string(json, "call", evidence->call_name);
    tr_json_count(json, "calls", evidence->calls);
    tr_json_number(json, "call_seconds", evidence->call_seconds);
    tr_json_count(json, "copies", evidence->copies);
    tr_json_count(json, "bytes", evidence->bytes);
    tr_json_number(json, "copy_seconds", evidence->copy_seconds);
    tr_json_close(json);
    tr_json_close(json);
}

void tr_report_write(const tr_diagnosis *diagnosis, tr_json *json)
{
    const tr_trace *trace = diagnosis->trace;
    tr_json_string(json, "file", trace->name);
    tr_json_number(json, "seconds", diagnosis->seconds);
    tr_json_number(json, "pause_seconds", diagnosis->pause_seconds);
    tr_json_number(json, "lost_seconds", diagnosis->lost_seconds);
    tr_json_count(json, "kernels", diagnosis->kernels);
    tr_json_count(json, "copies", diagnosis->copies);
    tr_json_count(json, "memsets", diagnosis->memsets);
    tr_json_array(json, "warnings");
    for (size_t i = 0; i < trace->warning_count; i++)
        tr_json_string(json, NULL, trace->warnings[i]);
    tr_json_close(json);
    tr_json_array(json, "findings");
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        write_finding(diagnosis, &diagnosis->findings.items[i], json);
    tr_json_close(json);
}
