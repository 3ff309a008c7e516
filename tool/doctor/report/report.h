/* A diagnosis for people, and for programs. */
#ifndef TR_TOOL_DOCTOR_REPORT_REPORT_H
#define TR_TOOL_DOCTOR_REPORT_REPORT_H

#include "tool/common/json.h"
#include "tool/doctor/analysis/diagnosis.h"

void tr_report_print(const tr_diagnosis *diagnosis, FILE *stream);

/* Adds members to the object that is open. */
void tr_report_write(const tr_diagnosis *diagnosis, tr_json *json);

#endif
