/* Where a process sits in a cluster: the report's `process.job`. docs/jobs.md lists the members. */
#pragma once

#include "lib/base/json.h"

/* `cgroups` is the text of /proc/PID/cgroup. Either may be NULL. Of the environment, only the
 * variables that job-info.c names are kept. */
json_t *job_info_new(GStrv environment, const char *cgroups);

/* Whether `text` is "JOB" or "JOB.STEP". */
bool job_info_is_slurm_id(const char *text);
/* "JOB", or with `with_step` "JOB.STEP" if it has a step. */
char *job_info_format_slurm_id(const json_t *job_info, bool with_step);
bool job_info_is_in_slurm_job(const json_t *job_info, const char *id);

/* The SLUID that names the Slurm job in `cgroups`; may be NULL. */
char *job_info_find_sluid(const char *cgroups);
/* The job id in `title`, if `cgroups` is the one that Slurm reserves for slurmstepd; else NULL. */
char *job_info_parse_stepd_job(const char *cgroups, const char *title);
