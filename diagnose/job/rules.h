/* The ordered rules that give a job's verdict. */
#pragma once

#include "lib/model/job-diagnosis.h"

/* `groups` is as rank_groups_new returns it. The caller owns the verdict's `culprits`. */
JobVerdict job_rules_apply(const GPtrArray *groups, int world_size);
