/* A diagnosis for people, and for programs. */
#ifndef TR_DOCTOR_REPORT_REPORT_H
#define TR_DOCTOR_REPORT_REPORT_H

#include "cli/common/json.h"
#include "doctor/analysis/diagnosis.h"

void tr_report_print(const tr_diagnosis *diagnosis, FILE *stream);

/* Adds members to the object that is open. */
void tr_report_write(const tr_diagnosis *diagnosis, tr_json *json);

#endif
