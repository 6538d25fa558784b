/* From a snapshot to a diagnosis: each thread's condition, then the wait graph, then the rules.
 * Nothing in this directory does I/O, reads a clock or produces text. */
#pragma once

#include "lib/model/diagnosis.h"

/* The snapshot must outlive the result. */
Diagnosis *diagnose(const Snapshot *snapshot);
/* What the daemon needs of it. */
DiagnosisSummary diagnosis_summarize(const Diagnosis *diagnosis);
/* By thread index. The caller frees the array. */
bool *diagnose_working_threads(const Snapshot *snapshot);
