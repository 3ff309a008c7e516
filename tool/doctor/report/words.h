/* The wording that the reports share. */
#ifndef TR_TOOL_DOCTOR_REPORT_WORDS_H
#define TR_TOOL_DOCTOR_REPORT_WORDS_H

#include <stdio.h>

#include "tool/doctor/analysis/diagnosis.h"

typedef struct tr_sentence {
    char text[512];
} tr_sentence;

/* What the trace holds, and whether nothing was found. */
tr_sentence tr_words_summary(const tr_diagnosis *diagnosis);

/* "about 12 ms (31%)" */
tr_sentence tr_words_gain(const tr_diagnosis *diagnosis, const tr_finding *finding);

tr_sentence tr_words_evidence(const tr_finding *finding);

/* Room for two of a trace's texts. */
typedef struct tr_site {
    char text[2 * TR_TRACE_MAX_NAME + 64];
} tr_site;

/* "train.py:12 (aten::to)", a place in compiled code or a kernel's name. Empty if none is known. */
tr_site tr_words_site(const tr_finding *finding);

/* In the language of the program. */
const char *tr_words_fix(const tr_diagnosis *diagnosis, const tr_finding *finding);

/* Prints "label  text", indented, with the text escaped and broken at spaces to fit a terminal. */
void tr_words_print_paragraph(const char *label, const char *text, FILE *stream);

/* The same on one line, so that a path stays as it is. */
void tr_words_print_line(const char *label, const char *text, FILE *stream);

#endif
