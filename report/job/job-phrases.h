/* The sentences of a job's verdict. */
#pragma once

#include "lib/model/job-diagnosis.h"

char *job_format_summary(const JobDiagnosis *job);
char *job_format_evidence(const ProcessFacts *culprit);
/* What to do next; may be NULL. */
const char *job_get_advice(JobRule rule);
