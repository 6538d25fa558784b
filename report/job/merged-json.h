/* A job's diagnosis as the JSON of `merge`, from which its text and HTML are rendered. */
#pragma once

#include "lib/model/job-diagnosis.h"

/* A file, or a member of an archive, that held no usable report. */
typedef struct {
    char *name, *reason;
} SkippedFile;

/* `skipped_files` is an array of SkippedFile. */
json_t *job_diagnosis_to_json(const JobDiagnosis *job, const GPtrArray *skipped_files);
