/* The report: the one record from which everything that users see is drawn. */
#pragma once

#include "lib/model/diagnosis.h"

/* A process and its threads, as `hangwatch stack` gives them. */
json_t *report_of_stacks(const Snapshot *snapshot, const Redactor *redactor);
/* The snapshot must have been through context_gather, which redacts it. */
json_t *report_of_diagnosis(const Diagnosis *diagnosis, const Redactor *redactor);
