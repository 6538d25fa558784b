/* Words for a process's `job`. */
#pragma once

#include "lib/base/json.h"

/* "rank 2 of 4 (open-mpi), Slurm job 7.0"; empty for a process that is in no job. */
char *job_info_text(const json_t *job_info);
