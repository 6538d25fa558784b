#include "lib/model/job-diagnosis.h"

const char *job_rule_get_name(JobRule rule)
{
    switch (rule) {
    case JOB_RULE_RANKS_ADVANCING:
        return "ranks-advancing";
    case JOB_RULE_RANKS_MISSING:
        return "ranks-missing";
    case JOB_RULE_RANKS_IN_STEP:
        return "ranks-in-step";
    case JOB_RULE_CALLS_MISMATCHED:
        return "calls-mismatched";
    case JOB_RULE_RANKS_ALL_WAITING:
        return "ranks-all-waiting";
    case JOB_RULE_RANKS_HELD_UP:
        return "ranks-held-up";
    case JOB_RULE_OUTLIER_WORKING:
        return "outlier-working";
    case JOB_RULE_MINORITY_STALLED:
        return "minority-stalled";
    case JOB_RULE_RANKS_HUNG:
        return "ranks-hung";
    case JOB_RULE_NO_HANG:
        return "no-hang";
    }
    g_assert_not_reached();
}

void rank_group_free(void *group)
{
    g_ptr_array_unref(((RankGroup *)group)->ranks);
    g_free(group);
}

void job_diagnosis_free(JobDiagnosis *diagnosis)
{
    g_ptr_array_unref(diagnosis->verdict.culprits);
    g_ptr_array_unref(diagnosis->groups);
    g_ptr_array_unref(diagnosis->ranks);
    g_free(diagnosis);
}
