/* The wording that the reports share. */
#ifndef TR_TOOL_DOCTOR_REPORT_WORDS_H
#define TR_TOOL_DOCTOR_REPORT_WORDS_H

#include <stdio.h>

#include "tool/doctor/analysis/diagnosis.h"

typedef struct tr_sentence {
    char text[512];
} tr_sentence;

/* "12 ms", "1.5 s". */
tr_sentence tr_words_time(double seconds);

/* What the trace holds. */
tr_sentence tr_words_summary(const tr_diagnosis *diagnosis);

/* "about 12 ms (31%)" */
tr_sentence tr_words_gain(const tr_diagnosis *diagnosis, const tr_finding *finding);

tr_sentence tr_words_evidence(const tr_finding *finding);

/* Prints "label  text", indented, with the text escaped and broken at spaces to fit a terminal. */
void tr_words_print_paragraph(const char *label, const char *text, FILE *stream);

#endif
