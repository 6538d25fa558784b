/* From the facts of several processes to the diagnosis of their job. */
#pragma once

#include "lib/model/job-diagnosis.h"

/* `processes` is an array of ProcessFacts, with their positions set. Ranks that no launcher
 * numbered are numbered in place. NULL if no process is a rank. */
JobDiagnosis *diagnose_job(GPtrArray *processes);
