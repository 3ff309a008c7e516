/* One HTML file that needs no other: the findings and the timeline of each trace. A call that
 * returns false has said why. */
#ifndef TR_TOOL_DOCTOR_REPORT_PAGE_H
#define TR_TOOL_DOCTOR_REPORT_PAGE_H

#include <stdio.h>

#include "tool/common/output.h"
#include "tool/doctor/analysis/diagnosis.h"

/* Of each trace, which is about what a browser still scrolls smoothly. */
#define TR_PAGE_MAX_EVENTS 2000000

/* It must stay where it is while it is open. */
typedef struct tr_page {
    tr_output output;
    FILE *data; /* for JSON inside a script element */
    bool begun, failed;
} tr_page;

bool tr_page_open(const char *path, tr_page *page);

/* If this fails, so does the commit. */
void tr_page_add(tr_page *page, const tr_diagnosis *diagnosis);

/* Ends the page, and gives the file its name. */
bool tr_page_commit(tr_page *page);

/* Drops a page that was not committed. */
void tr_page_close(tr_page *page);

#endif
