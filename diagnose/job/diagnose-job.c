#include "diagnose/job/diagnose-job.h"

#include "diagnose/job/groups.h"
#include "diagnose/job/ranks.h"
#include "diagnose/job/rules.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"

static double compute_spread_seconds(const GPtrArray *ranks)
{
    int64_t first_us = INT64_MAX;
    int64_t last_us = INT64_MIN;
    FOR_EACH(ProcessFacts, rank, ranks) {
        first_us = MIN(first_us, rank->time_us);
        last_us = MAX(last_us, rank->time_us);
    }
    return (double)(last_us - first_us) / G_USEC_PER_SEC;
}

JobDiagnosis *diagnose_job(GPtrArray *processes)
{
    JobDiagnosis job = {.ranks = ranks_number_spawned(processes)};
    job.has_inferred_ranks = job.ranks != nullptr;
    job.ranks = job.ranks ?: ranks_choose(processes, &job.other_run_count);
    if (!job.ranks)
        return nullptr;
    const ProcessFacts *first = job.ranks->pdata[0];
    const ProcessFacts *last = job.ranks->pdata[job.ranks->len - 1];
    job.world_size = first->world_size ?: last->rank + 1;
    job.groups = rank_groups_new(job.ranks);
    job.verdict = job_rules_apply(job.groups, job.world_size);
    job.spread_seconds = compute_spread_seconds(job.ranks);
    job.exceeds_max_spread = job.spread_seconds > MAX_SPREAD_SECONDS;
    return g_memdup2(&job, sizeof(job));
}
