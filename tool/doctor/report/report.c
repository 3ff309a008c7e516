#include "tool/doctor/report/report.h"

#include "tool/common/text.h"
#include "tool/doctor/report/words.h"

void tr_report_print(const tr_diagnosis *diagnosis, FILE *stream)
{
    tr_text_print(diagnosis->model.trace->name, stream);
    const bool is_healthy = diagnosis->finding_count == 0 && diagnosis->model.work_count > 0;
    fprintf(stream, ": %s%s\n", tr_words_summary(diagnosis).text,
            is_healthy ? ": nothing found" : "");
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const tr_finding *finding = &diagnosis->findings[i];
        fprintf(stream, "\n%zu. %s [%s]\n", i + 1, finding->rule->cause, finding->rule->id);
        tr_words_print_paragraph("Costs", tr_words_gain(diagnosis, finding).text, stream);
        tr_words_print_paragraph("Evidence", tr_words_evidence(finding).text, stream);
        if (finding->evidence.site)
            tr_words_print_paragraph("Where", finding->evidence.site, stream);
        tr_words_print_paragraph("Fix", finding->rule->fix, stream);
    }
}

static void write_finding(const tr_finding *finding, tr_json *json)
{
    const tr_evidence *evidence = &finding->evidence;
    tr_json_object(json, NULL);
    tr_json_string(json, "rule", finding->rule->id);
    tr_json_string(json, "cause", finding->rule->cause);
    tr_json_number(json, "gain_seconds", finding->gain_seconds);
    tr_json_string(json, "only_with", finding->partner ? finding->partner->id : NULL);
    tr_json_string(json, "site", evidence->site);
    tr_json_string(json, "fix", finding->rule->fix);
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
    const tr_trace *trace = diagnosis->model.trace;
    tr_json_string(json, "file", trace->name);
    tr_json_number(json, "seconds", diagnosis->seconds);
    tr_json_number(json, "pause_seconds", diagnosis->pause_seconds);
    tr_json_count(json, "kernels", diagnosis->kernels);
    tr_json_count(json, "copies", diagnosis->copies);
    tr_json_count(json, "memsets", diagnosis->memsets);
    tr_json_array(json, "warnings");
    for (size_t i = 0; i < trace->warning_count; i++)
        tr_json_string(json, NULL, trace->warnings[i]);
    tr_json_close(json);
    tr_json_array(json, "findings");
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        write_finding(&diagnosis->findings[i], json);
    tr_json_close(json);
}
